"""Kubernetes' rules for where a pod may run, worked out for all nodes at once."""
