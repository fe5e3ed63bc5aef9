"""The search for victims, and their eviction."""
