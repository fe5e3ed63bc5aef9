# A gang of 3 pods with 8 CPUs each.
apiVersion: batch/v1
kind: Job
metadata:
  name: tune
  namespace: research
  annotations: {pgsched.io/gang: "true"}
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      schedulerName: pgsched
      restartPolicy: Never
      containers:
        - {name: main, image: tune, resources: {requests: {cpu: 8}}}
