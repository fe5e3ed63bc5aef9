"""Devices: which a pod has, why it gets none, and who has those of a node."""
