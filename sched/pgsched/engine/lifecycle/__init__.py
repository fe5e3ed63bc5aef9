"""The lives of apps, tasks and allocations."""
