"""The tree of queues: what is in it, and which queue takes an app."""
