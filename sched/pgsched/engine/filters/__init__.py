"""Kubernetes' rules for where a pod may run and would like to run, worked out for all nodes at once."""
