"""Each queue's share of the cluster, and the admission of groups against it."""
