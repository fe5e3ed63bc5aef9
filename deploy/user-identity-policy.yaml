# Queue ACLs and user limits go by the user that a pod names. With this policy, people can name only themselves
# and their own groups, and a pod's user never changes. Needs Kubernetes 1.30 or later.
#
#   kubectl apply -f deploy/user-identity-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pgsched-user-identity
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # A pod's annotations can also be written through its status and its binding.
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/status, pods/binding, bindings, replicationcontrollers]
      # Trusted controllers copy these kinds' templates into pods, so the templates are checked too.
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [daemonsets, deployments, replicasets, statefulsets]
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [cronjobs, jobs]
  variables:
    # Who may name any user. Add an operator here only if it checks what its own users ask for.
    - name: trusted
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
        || request.userInfo.username == 'system:kube-controller-manager'
    - name: isPod
      expression: request.kind.kind in ['Pod', 'Binding']
    - name: pods
      expression: >-
        [dyn(object), dyn(oldObject)].map(each,
          each == null ? optional.none()
          : variables.isPod ? each.?metadata
          : request.kind.kind == 'CronJob' ? each.?spec.?jobTemplate.?spec.?template.?metadata
          : each.?spec.?template.?metadata)
    # These two hold the new value, then the old one.
    - name: info
      expression: variables.pods.map(pod, string(pod.?annotations[?'yunikorn.apache.org/user.info'].orValue('')))
    - name: label
      expression: variables.pods.map(pod, string(pod.?labels[?'yunikorn.apache.org/username'].orValue('')))
    # CEL cannot parse JSON. So the annotation must have exactly the expected form, and its strings are compared
    # with the caller's names as JSON would spell them.
    - name: text
      expression: |-
        r'"(?:[^"\\]|\\.)*"'
    - name: userKey
      expression: |-
        r'"user"\s*:\s*' + variables.text
    - name: groupsKey
      expression: |-
        r'"groups"\s*:\s*(?:null|\[(?:' + variables.text + r'|[\s,])*\])'
    - name: wellFormed
      expression: |-
        variables.info[0].matches(r'^\s*\{\s*(?:'
          + variables.userKey + r'(?:\s*,\s*' + variables.groupsKey + r')?|'
          + variables.groupsKey + r'\s*,\s*' + variables.userKey + r')\s*\}\s*$')
    - name: claimed
      expression: |-
        [variables.info[0].find(variables.userKey), variables.info[0].find(variables.groupsKey)].map(part,
          part.substring(part.indexOf(':') + 1).findAll(variables.text))
    - name: own
      expression: |-
        [[request.userInfo.username], request.userInfo.?groups.orValue([])].map(names,
          names.map(name, '"' + name.replace('\\', '\\\\').replace('"', '\\"') + '"'))
    - name: ownInGo
      expression: |-
        variables.own.map(names,
          names.map(name, name.replace('&', r'\u0026').replace('<', r'\u003c').replace('>', r'\u003e')))
  validations:
    - expression: >-
        !variables.isPod || (request.kind.kind == 'Pod' && request.operation == 'CREATE')
        || (variables.info[0] == variables.info[1] && variables.label[0] == variables.label[1])
      reason: Forbidden
      message: a pod's yunikorn.apache.org/user.info and yunikorn.apache.org/username cannot be changed
    - expression: >-
        variables.info[0] in ['', variables.info[1]] || variables.trusted
        || (variables.wellFormed && [0, 1].all(i, variables.claimed[i].all(name,
          name in variables.own[i] || name in variables.ownInGo[i])))
      reason: Forbidden
      messageExpression: >-
        'yunikorn.apache.org/user.info may name only you and your groups, as in {"user":'
        + variables.own[0][0] + ',"groups":[' + variables.own[1].join(',') + ']}'
    - expression: >-
        variables.label[0] in ['', variables.label[1], request.userInfo.username] || variables.trusted
      reason: Forbidden
      messageExpression: >-
        'yunikorn.apache.org/username may name only you, ' + request.userInfo.username
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pgsched-user-identity
spec:
  policyName: pgsched-user-identity
  validationActions: [Deny]
