# Two groups, each of a leader and two workers. Each group is a gang of its own.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: serve}
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      spec:
        schedulerName: pgsched
        containers:
          - {name: main, image: pause, resources: {requests: {cpu: 1}}}
