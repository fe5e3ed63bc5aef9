"""Kubernetes' own PodGroups (`scheduling.k8s.io`), as of 1.36 and 1.37."""
