"""Kueue's pod groups and topology, and working beneath Kueue."""
