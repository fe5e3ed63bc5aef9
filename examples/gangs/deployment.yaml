# Three of the four replicas start together, and the last when it fits.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
  annotations: {pgsched.io/gang: "3"}
spec:
  replicas: 4
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      schedulerName: pgsched
      containers:
        - {name: main, image: pause, resources: {requests: {cpu: 1}}}
