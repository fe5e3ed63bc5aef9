"""LeaderWorkerSets, of leaderworkerset.x-k8s.io."""
