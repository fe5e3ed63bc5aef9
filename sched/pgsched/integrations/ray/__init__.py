"""KubeRay's RayClusters and RayJobs."""
