"""Pinned CPUs."""
