# Four pods start together. Being evicted does not count towards the Job's backoffLimit.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations: {pgsched.io/gang: "true"}
spec:
  completionMode: Indexed
  parallelism: 4
  completions: 4
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    spec:
      schedulerName: pgsched
      restartPolicy: Never
      containers:
        - {name: main, image: pause, resources: {requests: {cpu: 1}}}
