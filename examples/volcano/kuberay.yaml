# What KubeRay creates for a RayCluster with a head and two workers. It makes the pods at once,
# and all three start together or not at all.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: ray-tune-pg
spec:
  minMember: 3
  minResources: {cpu: "5", memory: 10Gi}
  queue: research
status:
  phase: Pending
---
apiVersion: v1
kind: Pod
metadata:
  name: ray-tune-head
  labels:
    ray.io/cluster: tune
    ray.io/node-type: head
    ray.io/group: headgroup
    volcano.sh/queue-name: research
  annotations:
    scheduling.k8s.io/group-name: ray-tune-pg
    volcano.sh/task-spec: headgroup
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
  - name: ray-head
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: "1", memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: ray-tune-worker-0
  labels:
    ray.io/cluster: tune
    ray.io/node-type: worker
    ray.io/group: workers
    volcano.sh/queue-name: research
  annotations:
    scheduling.k8s.io/group-name: ray-tune-pg
    volcano.sh/task-spec: workers
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
  - name: ray-worker
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: "2", memory: 4Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: ray-tune-worker-1
  labels:
    ray.io/cluster: tune
    ray.io/node-type: worker
    ray.io/group: workers
    volcano.sh/queue-name: research
  annotations:
    scheduling.k8s.io/group-name: ray-tune-pg
    volcano.sh/task-spec: workers
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
  - name: ray-worker
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: "2", memory: 4Gi}
