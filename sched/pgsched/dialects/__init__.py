"""Kubernetes, Volcano and YuniKorn objects and configuration, to and from the model."""
