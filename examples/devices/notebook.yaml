# One more pod that needs a large GPU.
apiVersion: v1
kind: Pod
metadata: {name: notebook}
spec:
  schedulerName: pgsched
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: large-gpu}
  containers:
    - name: main
      image: pause
      resources:
        claims: [{name: gpu}]
