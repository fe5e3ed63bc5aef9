# Kubernetes' own PodGroup, as of 1.37. The API server needs the feature gate GenericWorkload,
# and scheduling.k8s.io/v1beta1=true in --runtime-config.
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: train}
spec:
  schedulingPolicy:
    gang: {minCount: 4}
  disruptionMode:
    all: {}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: pgsched
      schedulingGroup: {podGroupName: train}
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources: {requests: {cpu: 1}}
