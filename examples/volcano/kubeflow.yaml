# What Kubeflow's training operator creates for a PyTorchJob with a master and two workers.
# It makes the pods only once the group's phase is Inqueue.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: pytorch-mnist
spec:
  minMember: 3
  minResources: {cpu: "6", memory: 12Gi}
  queue: research
---
apiVersion: v1
kind: Pod
metadata:
  name: pytorch-mnist-master-0
  labels:
    training.kubeflow.org/job-name: pytorch-mnist
    training.kubeflow.org/replica-type: master
    training.kubeflow.org/replica-index: "0"
  annotations:
    scheduling.k8s.io/group-name: pytorch-mnist
    volcano.sh/task-spec: master
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
  - name: pytorch
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: "2", memory: 4Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: pytorch-mnist-worker-0
  labels:
    training.kubeflow.org/job-name: pytorch-mnist
    training.kubeflow.org/replica-type: worker
    training.kubeflow.org/replica-index: "0"
  annotations:
    scheduling.k8s.io/group-name: pytorch-mnist
    volcano.sh/task-spec: worker
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
  - name: pytorch
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: "2", memory: 4Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: pytorch-mnist-worker-1
  labels:
    training.kubeflow.org/job-name: pytorch-mnist
    training.kubeflow.org/replica-type: worker
    training.kubeflow.org/replica-index: "1"
  annotations:
    scheduling.k8s.io/group-name: pytorch-mnist
    volcano.sh/task-spec: worker
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
  - name: pytorch
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: "2", memory: 4Gi}
