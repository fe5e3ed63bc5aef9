{{- $name := include "pgsched.clusterName" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "pgsched.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pgsched.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "pgsched.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, resourcequotas, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  # By name, since the namespaces that they are looked for in may not exist yet.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [pgsched-config, volcano-scheduler-configmap, yunikorn-configs, yunikorn-defaults]
    verbs: [list, watch]
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses, podgroups], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, mpijobs], verbs: [list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, devicetaintrules]
    verbs: [list, watch]
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [nodeinfo.volcano.sh], resources: [numatopologies], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [topologies], verbs: [list, watch]}
  {{- if not .Values.shadow }}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status, persistentvolumeclaims, persistentvolumes], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [get]}
  # Only the claims for pods' extended resources are created and deleted.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, patch, update, create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [update]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues/status], verbs: [patch]}
  # The patch hands a Queue's state back to Volcano's controller, where pgsched 0.2.0 came to own that field.
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [create, patch]}
  - {apiGroups: [nodeinfo.volcano.sh], resources: [numatopologies], verbs: [delete]}
  # For placeholders and `pgsched kill`.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  # For `pgsched kill`. Neither can change what a pod runs, as patching these objects could.
  - {apiGroups: [batch], resources: [jobs], verbs: [delete]}
  - {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [update]}
  # To check that a killed pod's ReplicaSet is its Deployment's.
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  {{- if include "pgsched.grants" (list . "schedulingGates" "volcano") }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- if include "pgsched.grants" (list . "placeholders" "yunikorn") }}
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
  {{- end }}
  {{- end }}
  {{- if or .Values.dashboard.expose .Values.commands.portForward }}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # They say in which namespaces a tenant's access is worth a review.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "pgsched.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "pgsched.name" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- if not .Values.shadow }}
---
# The Leases that name the database in charge of each scheduler name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: kube-system
  labels: {{- include "pgsched.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      {{- range .Values.schedulerNames | default (list "pgsched") }}
      - pgsched-{{ . }}
      {{- end }}
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: kube-system
  labels: {{- include "pgsched.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "pgsched.name" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
