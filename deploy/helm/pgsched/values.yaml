# Required: the image that you built from deploy/Dockerfile, with its tag or digest.
image: ""
imagePullSecrets: []

database:
  # A Secret in the release's namespace, and its key that holds the postgresql:// URL.
  secret: pgsched-database
  key: url
  # A Secret that is mounted at /etc/pgsched/database, for the URL's sslrootcert.
  tlsSecret: ""

# Pods with these schedulerNames are scheduled; with none, those of `pgsched`. List volcano or yunikorn to take theirs.
schedulerNames: []

# The namespace of the ConfigMaps. Setting it also lets Volcano's or YuniKorn's pods start without one.
configNamespace: ""

# pgsched.yaml, as keys and values or as text: queues, quotas and changes to the policy. See docs/configuration.md.
config: null

# Only record where another scheduler places pods, with read-only rights.
shadow: false

# Either of these rights lets its holder run code in any namespace. Set one to true or false to overrule its default.
# Creating pods, for YuniKorn's gangs. By default, only under the scheduler name yunikorn.
placeholders: null
# Patching pods, to lift Volcano's scheduling gate. By default, only under the scheduler name volcano.
schedulingGates: null

# Further options of `pgsched run`, such as --node-selector=pool=batch.
extraArgs: []
extraEnv: []

dashboard:
  # Serve it on the Service, behind Kubernetes tokens. Otherwise only `kubectl port-forward` reaches it.
  expose: false
  # A kubernetes.io/tls Secret, to serve it over HTTPS.
  tlsSecret: ""

# Send the pods of namespaces labelled pgsched.io/enabled=true to pgsched, and record who made each of its pods.
# The cluster must serve MutatingAdmissionPolicy.
admissionPolicy:
  enabled: false
  # Required with it: where pgsched's PostgreSQL runs or, if that is outside the cluster, the release's namespace.
  databaseNamespace: ""
  # Left alone like that one, kube-system and the release's: those of the database's operator and storage, say.
  excludedNamespaces: []

# Where the dashboard asks for tokens, name queues, and so namespaces, in port 9081's metrics, which need none.
publicQueueMetrics: false

alerts:
  # Install the alerting rules as a PrometheusRule. The cluster must have the Prometheus Operator's CRDs.
  enabled: false
  # Those by which your Prometheus selects its rules.
  labels: {}

commands:
  # RBAC subjects, such as {kind: Group, name: researchers}, who may reach the replicas by a port-forward, as
  # `kubectl pgsched` does. With any, the dashboard asks for a token on loopback too.
  portForward: []
  # Name this release in kube-public, so that they need no --service. Only one release of a cluster can.
  defaultService: true
  # RBAC subjects who may give any command, beside cluster-admin. They may also list all pods.
  administrators: []

# Install the admission policy that stops a pod from naming another user.
userIdentityPolicy: false
# Install the PodGroup, Queue and Numatopology CRDs, on a cluster that lacks Volcano. Uninstalling keeps them.
volcanoCrds: false

replicas: 2
# Without one, the chart makes a class of the highest priority that Kubernetes allows outside its own.
priorityClassName: ""
resources:
  requests: {cpu: 500m, memory: 512Mi}
nodeSelector: {}
tolerations: []
podAnnotations: {}
