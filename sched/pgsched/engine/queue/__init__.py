"""The scheduling queue: which app is tried next, which sleep, and what wakes them."""
