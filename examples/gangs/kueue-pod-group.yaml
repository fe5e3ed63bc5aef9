# A Kueue pod group: both pods bind, or neither. Where Kueue is installed, add the label kueue.x-k8s.io/queue-name.
apiVersion: v1
kind: Pod
metadata:
  name: pair-leader
  labels: {kueue.x-k8s.io/pod-group-name: pair}
  annotations: {kueue.x-k8s.io/pod-group-total-count: "2"}
spec:
  schedulerName: pgsched
  restartPolicy: Never
  containers:
    - name: main
      image: busybox
      command: [sleep, "60"]
      resources: {requests: {cpu: 1}}
---
apiVersion: v1
kind: Pod
metadata:
  name: pair-worker
  labels: {kueue.x-k8s.io/pod-group-name: pair}
  annotations: {kueue.x-k8s.io/pod-group-total-count: "2"}
spec:
  schedulerName: pgsched
  restartPolicy: Never
  containers:
    - name: main
      image: busybox
      command: [sleep, "60"]
      resources: {requests: {cpu: 1}}
