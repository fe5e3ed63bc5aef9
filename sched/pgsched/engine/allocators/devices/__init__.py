"""Devices that are handed out by Dynamic Resource Allocation."""
