"""All Kubernetes I/O: the client, informers, the sender of effects and the Lease."""
