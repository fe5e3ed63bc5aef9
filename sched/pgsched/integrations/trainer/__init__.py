"""Kubeflow Trainer's TrainJobs."""
