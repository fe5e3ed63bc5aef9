# 4 pods with 4 CPUs each. They are no gang, so each starts when it can.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: research
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: pgsched
      restartPolicy: Never
      containers:
        - {name: main, image: sweep, resources: {requests: {cpu: 4}}}
