"""Volcano's PodGroups, Queues, pod metadata and scheduler configuration."""
