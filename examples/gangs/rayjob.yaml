# The head and two workers start together. The submitter comes once they are ready, and the autoscaler may add more.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: tune}
spec:
  entrypoint: python tune.py
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    enableInTreeAutoscaling: true
    headGroupSpec:
      template:
        spec:
          schedulerName: pgsched
          containers:
            - {name: head, image: pause, resources: {requests: {cpu: 1}}}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 8
        template:
          spec:
            schedulerName: pgsched
            containers:
              - {name: worker, image: pause, resources: {requests: {cpu: 1}}}
