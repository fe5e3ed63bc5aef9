"""Kubernetes' own workloads: Jobs, CronJobs, Deployments and StatefulSets."""
