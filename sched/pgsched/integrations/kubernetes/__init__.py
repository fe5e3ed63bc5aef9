"""Kubernetes' own objects, to and from the model."""
