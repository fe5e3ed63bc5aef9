"""PyTorchJobs and MPIJobs, of kubeflow.org."""
