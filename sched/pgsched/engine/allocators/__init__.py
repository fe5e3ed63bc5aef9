"""A folder for each kind of thing that a node gives a pod. Its `allocator.py` defines `ALLOCATOR`."""
