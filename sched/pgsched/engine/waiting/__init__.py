"""Whose turn it is, why the others wait, and what wakes them."""
