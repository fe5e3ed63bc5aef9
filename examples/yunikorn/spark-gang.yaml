# A driver and three executors, marked as Spark on YuniKorn marks them. The driver starts only once
# placeholders hold room for all four. Spark's driver would create the executors itself.
# It names pgsched, as for a trial. Under --scheduler-name yunikorn, write that name instead.
apiVersion: v1
kind: Pod
metadata:
  name: pi-driver
  labels:
    spark-app-selector: spark-pi
    queue: root.analytics.spark
  annotations:
    yunikorn.apache.org/task-group-name: driver
    yunikorn.apache.org/schedulingPolicyParameters: placeholderTimeoutInSeconds=120 gangSchedulingStyle=Hard
    yunikorn.apache.org/task-groups: |
      [
        {"name": "driver", "minMember": 1, "minResource": {"cpu": "500m", "memory": "1Gi"}},
        {"name": "executor", "minMember": 3, "minResource": {"cpu": "1", "memory": "2Gi"}}
      ]
spec:
  schedulerName: pgsched
  restartPolicy: Never
  containers:
    - name: driver
      image: busybox:1.37
      command: [sleep, "60"]
      resources:
        requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: pi-executor-1
  labels:
    spark-app-selector: spark-pi
    queue: root.analytics.spark
  annotations:
    yunikorn.apache.org/task-group-name: executor
spec:
  schedulerName: pgsched
  restartPolicy: Never
  containers:
    - name: executor
      image: busybox:1.37
      command: [sleep, "60"]
      resources:
        requests: {cpu: 1, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: pi-executor-2
  labels:
    spark-app-selector: spark-pi
    queue: root.analytics.spark
  annotations:
    yunikorn.apache.org/task-group-name: executor
spec:
  schedulerName: pgsched
  restartPolicy: Never
  containers:
    - name: executor
      image: busybox:1.37
      command: [sleep, "60"]
      resources:
        requests: {cpu: 1, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: pi-executor-3
  labels:
    spark-app-selector: spark-pi
    queue: root.analytics.spark
  annotations:
    yunikorn.apache.org/task-group-name: executor
spec:
  schedulerName: pgsched
  restartPolicy: Never
  containers:
    - name: executor
      image: busybox:1.37
      command: [sleep, "60"]
      resources:
        requests: {cpu: 1, memory: 2Gi}
