# A driver and two Jobs of two workers: five pods start together.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: train}
spec:
  replicatedJobs:
    - name: driver
      template:
        spec:
          template:
            spec:
              schedulerName: pgsched
              containers:
                - {name: main, image: pause, resources: {requests: {cpu: 1}}}
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            spec:
              schedulerName: pgsched
              containers:
                - {name: main, image: pause, resources: {requests: {cpu: 1}}}
