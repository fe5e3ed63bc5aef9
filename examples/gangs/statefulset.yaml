# Three pods start together. Without Parallel, each would be made only once the one before is ready.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shards
  annotations: {pgsched.io/gang: "true"}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: shards}
  template:
    metadata:
      labels: {app: shards}
    spec:
      schedulerName: pgsched
      containers:
        - {name: main, image: pause, resources: {requests: {cpu: 1}}}
