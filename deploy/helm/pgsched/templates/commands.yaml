{{- $name := include "pgsched.name" . }}
{{- $clusterName := include "pgsched.clusterName" . }}
{{- with .Values.commands.administrators }}
# commands.pgsched.io is no API. pgsched only asks Kubernetes who could create one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}-administrator
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [pgsched.io], resources: [commands], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}-administrator
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}-administrator}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.commands.portForward }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-port-forward
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
rules:
  # Unlike pods, they show no environment values.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-port-forward
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-port-forward}
subjects: {{- toYaml . | nindent 2 }}
---
# RBAC cannot name a Deployment's pods, so that role alone would also open the loopback of a database beside them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $clusterName }}-port-forward
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/portforward], operations: [CONNECT]}
  validations:
    # The ReplicaSet's hash has only these characters.
    - expression: >-
        request.name.matches('^{{ $name }}-[4-9bcdf]{5,10}-[a-z0-9]{5}$') ||
        authorizer.group('').resource('pods').subresource('exec')
        .namespace(request.namespace).name(request.name).check('create').allowed()
      message: in this namespace, forwarding a port of any pod but pgsched's takes the right to exec in it
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $clusterName }}-port-forward
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
spec:
  policyName: {{ $clusterName }}-port-forward
  validationActions: [Deny]
{{- if $.Values.commands.defaultService }}
---
# Commands send their token where this says, so it lives where only the cluster's administrators write.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pgsched
  namespace: kube-public
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
data:
  service: {{ $.Release.Namespace }}/{{ $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pgsched
  namespace: kube-public
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [pgsched], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pgsched
  namespace: kube-public
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pgsched}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
