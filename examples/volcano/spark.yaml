# What Spark's Volcano feature step creates. The driver starts alone and makes its executors later,
# so minMember is 1, and minResources covers the driver and the executors.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: spark-pi-podgroup
spec:
  minMember: 1
  minResources: {cpu: "3", memory: 4224Mi}
  queue: analytics
---
apiVersion: v1
kind: Pod
metadata:
  name: spark-pi-driver
  labels:
    spark-app-selector: spark-pi
    spark-role: driver
  annotations:
    scheduling.k8s.io/group-name: spark-pi-podgroup
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
  - name: spark-kubernetes-driver
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: "1", memory: 1408Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: spark-pi-exec-1
  labels:
    spark-app-selector: spark-pi
    spark-role: executor
  annotations:
    scheduling.k8s.io/group-name: spark-pi-podgroup
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
  - name: spark-kubernetes-executor
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: "1", memory: 1408Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: spark-pi-exec-2
  labels:
    spark-app-selector: spark-pi
    spark-role: executor
  annotations:
    scheduling.k8s.io/group-name: spark-pi-podgroup
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
  - name: spark-kubernetes-executor
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: "1", memory: 1408Mi}
