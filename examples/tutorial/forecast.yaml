# A gang of 2 pods with 8 CPUs each.
apiVersion: batch/v1
kind: Job
metadata:
  name: forecast
  namespace: production
  annotations: {pgsched.io/gang: "true"}
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: pgsched
      restartPolicy: Never
      containers:
        - {name: main, image: forecast, resources: {requests: {cpu: 8}}}
