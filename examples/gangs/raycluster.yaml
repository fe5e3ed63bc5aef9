# The head and two workers of two hosts each: five pods start together.
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: ray}
spec:
  headGroupSpec:
    template:
      spec:
        schedulerName: pgsched
        containers:
          - {name: head, image: pause, resources: {requests: {cpu: 1}}}
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      numOfHosts: 2
      template:
        spec:
          schedulerName: pgsched
          containers:
            - {name: worker, image: pause, resources: {requests: {cpu: 1}}}
