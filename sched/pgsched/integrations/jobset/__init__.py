"""JobSets, of jobset.x-k8s.io."""
