"""Shares of GPUs that a device plugin hands out as the scheduler tells it to."""
