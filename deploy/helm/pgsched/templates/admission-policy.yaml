{{- if .Values.admissionPolicy.enabled }}
{{- if .Values.shadow }}
{{- fail "admissionPolicy sends pods to pgsched, which schedules none with shadow: turn one of them off" }}
{{- end }}
{{- if not .Values.admissionPolicy.databaseNamespace }}
{{- fail "set admissionPolicy.databaseNamespace to the namespace of pgsched's PostgreSQL, whose pods must never wait for pgsched. If it runs outside the cluster, give pgsched's own namespace" }}
{{- end }}
{{- $api := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $api = printf "admissionregistration.k8s.io/%s" . }}
{{- end }}
{{- end }}
{{- if not $api }}
{{- fail "admissionPolicy needs MutatingAdmissionPolicy, which this cluster does not serve. It is on from Kubernetes 1.36. On 1.34 and 1.35, start kube-apiserver with --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true (v1alpha1 on 1.32 and 1.33). Or leave admissionPolicy off, and set schedulerName in the pods. `helm template` needs --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end }}
{{- $name := include "pgsched.clusterName" . }}
{{- $names := .Values.schedulerNames | default (list "pgsched") }}
{{- $outside := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (include "pgsched.excludedNamespaces" . | splitList ",") }}
{{- $essential := list "system-cluster-critical" "system-node-critical" $name }}
{{- $trusted := list "system:kube-controller-manager" (printf "system:serviceaccount:%s:%s" .Release.Namespace (include "pgsched.name" .)) }}
{{- range list "cronjob" "daemon-set" "deployment" "job" "replicaset" "replication" "statefulset" }}
{{- $trusted = append $trusted (printf "system:serviceaccount:kube-system:%s-controller" .) }}
{{- end }}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}-scheduler
  labels: {{- include "pgsched.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchLabels: {pgsched.io/enabled: "true"}
      matchExpressions: [{{ toJson $outside }}]
    objectSelector:
      matchExpressions:
        - {key: pgsched.io/enabled, operator: NotIn, values: ["false"]}
        - {key: app.kubernetes.io/name, operator: NotIn, values: [pgsched]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    # Defaulting comes first, so a pod without a name looks like this too.
    - name: names-no-scheduler
      expression: object.spec.schedulerName == 'default-scheduler'
    - name: names-no-node
      expression: >-
        object.spec.?nodeName.orValue('') == ''
        && !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')
    - name: is-not-essential
      expression: >-
        !(object.spec.?priorityClassName.orValue('') in {{ toJson $essential }})
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'add', path: '/spec/schedulerName', value: '{{ ternary "pgsched" (first $names) (has "pgsched" $names) }}'}]
---
# It covers unlabelled namespaces too, where it changes only what names pgsched or claims a user.
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}-user
  labels: {{- include "pgsched.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # A webhook may yet send the pod to pgsched.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{{ toJson $outside }}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      # The trusted controllers copy these kinds' templates into pods.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [replicationcontrollers]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [daemonsets, deployments, replicasets, statefulsets]
  variables:
    - name: kind
      expression: request.kind.kind
    - name: path
      expression: >-
        (variables.kind == 'Pod' ? '' : variables.kind == 'CronJob' ? '/spec/jobTemplate/spec/template' : '/spec/template')
        + '/metadata/annotations'
    # These two hold the new value, then the old one.
    - name: pods
      expression: >-
        [dyn(object), dyn(oldObject)].map(each,
          each == null ? dyn({})
          : variables.kind == 'Pod' ? each
          : variables.kind == 'CronJob' ? each.?spec.?jobTemplate.?spec.?template.orValue({})
          : each.?spec.?template.orValue({}))
    - name: recorded
      expression: >-
        variables.pods.map(pod, ['pgsched.io/user', 'pgsched.io/groups'].map(key,
          string(pod.?metadata.?annotations[?key].orValue(''))))
    - name: scheduler
      expression: string(variables.pods[0].?spec.?schedulerName.orValue(''))
    - name: isOurs
      expression: >-
        variables.scheduler in {{ toJson $names }}
        || (variables.scheduler == 'default-scheduler' && variables.kind != 'DaemonSet'
          && namespaceObject.metadata.?labels[?'pgsched.io/enabled'].orValue('') == 'true')
    - name: claims
      expression: variables.recorded[0] != ['', '']
    # A Deployment whose ReplicaSet came to differ from its template would make another, without end.
    - name: isCopy
      expression: request.userInfo.username in {{ toJson $trusted }} && (variables.claims || variables.kind != 'Pod')
    # Whoever changes what the pods run becomes their user. Scaling or restarting them does not.
    - name: runsTheSame
      expression: >-
        request.operation == 'UPDATE'
        && (variables.kind == 'Job' || variables.pods[0].?spec.orValue({}) == variables.pods[1].?spec.orValue({}))
    - name: wanted
      expression: >-
        variables.isCopy ? variables.recorded[0]
        : variables.runsTheSame && (variables.recorded[1] != ['', ''] || !variables.claims) ? variables.recorded[1]
        : variables.isOurs || variables.claims ? [request.userInfo.username, request.userInfo.?groups.orValue([]).join('\n')]
        : variables.recorded[0]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.wanted == variables.recorded[0] ? []
          : (variables.pods[0].?metadata.?annotations.hasValue() ? [] : [JSONPatch{op: 'add', path: variables.path, value: {}}])
            + [JSONPatch{op: 'add', path: variables.path + '/pgsched.io~1user', value: variables.wanted[0]},
               JSONPatch{op: 'add', path: variables.path + '/pgsched.io~1groups', value: variables.wanted[1]}]
{{- range list "scheduler" "user" }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-{{ . }}
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}-{{ . }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-user
  labels: {{- include "pgsched.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{{ toJson $outside }}]
    resourceRules:
      # A pod's annotations can also be written through its status and its binding.
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings]}
  validations:
    - expression: >-
        ['pgsched.io/user', 'pgsched.io/groups'].all(key, object.metadata.?annotations[?key]
          == (oldObject == null ? optional.none() : oldObject.metadata.?annotations[?key]))
      reason: Forbidden
      message: a pod's pgsched.io/user and pgsched.io/groups cannot be changed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-user
  labels: {{- include "pgsched.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-user
  validationActions: [Deny]
{{- end }}
