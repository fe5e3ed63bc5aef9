# Two teams. Each may use the other's idle share, and gets its own back when it needs it.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: analytics
spec:
  weight: 1
  deserved: {cpu: "8", memory: 32Gi}
  capability: {cpu: "24"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  weight: 2
  deserved: {cpu: "16", memory: 64Gi}
  guarantee:
    resource: {cpu: "4"}
