# Three workers start together. The launcher is made once they are ready.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: solve}
spec:
  launcherCreationPolicy: WaitForWorkersReady
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          schedulerName: pgsched
          containers:
            - {name: launcher, image: pause, resources: {requests: {cpu: 1}}}
    Worker:
      replicas: 3
      template:
        spec:
          schedulerName: pgsched
          containers:
            - {name: worker, image: pause, resources: {requests: {cpu: 1}}}
