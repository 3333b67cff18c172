{{- $name := include "convoy-operator.name" . }}
{{- $global := printf "%s:%s" $name .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "convoy-operator.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global }}
rules:
  - {apiGroups: [operator.karmada.io], resources: [karmadas], verbs: [get, list, watch, patch]}
  - {apiGroups: [operator.karmada.io], resources: [karmadas/status], verbs: [update]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [karmadas.operator.karmada.io], verbs: [get, create, patch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [services, serviceaccounts], verbs: [get, create, patch, delete]}
  # It can grant a hub's certificates pod only what it may do itself.
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, update, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $global }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $global }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "convoy-operator.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "convoy-operator.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
