"""Persistent volumes and attach slots."""
