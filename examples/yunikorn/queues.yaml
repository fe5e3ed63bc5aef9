# A queue tree for two teams. Draw it with: pgsched config check examples/yunikorn/queues.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: yunikorn-configs
  namespace: pgsched
data:
  queues.yaml: |
    partitions:
      - name: default
        placementrules:
          # The queue that a pod names, or else one for its namespace.
          - name: provided
          - name: tag
            value: namespace
            create: true
            parent:
              name: fixed
              value: root.sandboxes
        queues:
          - name: root
            queues:
              - name: analytics
                submitacl: "*"
                resources:
                  guaranteed: {vcore: 8, memory: 32Gi}
                  max: {vcore: 32, memory: 128Gi}
                queues:
                  - name: spark
                    maxapplications: 10
                    resources:
                      guaranteed: {vcore: 6, memory: 24Gi}
                  - name: notebooks
                    properties:
                      application.sort.policy: fair
                    limits:
                      - limit: each person
                        users: ["*"]
                        maxresources: {vcore: 4, memory: 16Gi}
              - name: training
                submitacl: " researchers"
                properties:
                  preemption.delay: 10s
                resources:
                  guaranteed: {vcore: 16, memory: 64Gi}
              - name: sandboxes
                parent: true
                submitacl: "*"
                childtemplate:
                  resources:
                    max: {vcore: 2, memory: 8Gi}
