# The master and three workers start together.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: train}
spec:
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          schedulerName: pgsched
          containers:
            - {name: pytorch, image: pause, resources: {requests: {cpu: 1}}}
    Worker:
      replicas: 3
      template:
        spec:
          schedulerName: pgsched
          containers:
            - {name: pytorch, image: pause, resources: {requests: {cpu: 1}}}
