# A gang of 4 pods with 8 CPUs each.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: research
  annotations: {pgsched.io/gang: "true"}
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: pgsched
      restartPolicy: Never
      containers:
        - {name: main, image: train, resources: {requests: {cpu: 8}}}
