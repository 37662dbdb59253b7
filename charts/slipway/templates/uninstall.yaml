{{- /*
Runs `slipway uninstall` before Helm removes the release, or a part that an upgrade turns off. It is rendered only
against a live cluster: whoever applies the output of `helm template` would otherwise run it at once.
*/ -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- $turnedOff := list }}
{{- range $part, $on := .Values.parts }}
{{- if and (not $on) (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (printf "slipway-%s" $part)) }}
{{- $turnedOff = append $turnedOff $part }}
{{- end }}
{{- end }}
{{- $hooks := dict "pre-delete" list }}
{{- if $turnedOff }}
{{- $_ := set $hooks "pre-upgrade" (list (printf "--parts=%s" (join "," $turnedOff))) }}
{{- end }}
{{- $rules := (include "slipway.generated" (list . "shared") | fromJson).uninstallRules }}
{{- range $hook, $flags := $hooks }}
{{- with $ }}
{{- $name := printf "slipway-%s" $hook }}
{{- $marks := dict "helm.sh/hook" $hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $namespaced := dict "name" $name "namespace" .Release.Namespace "annotations" $marks }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $namespaced }}
{{- range $kind, $scope := dict "ClusterRole" "cluster" "Role" "namespace" }}
{{- $metadata := ternary $namespaced (omit $namespaced "namespace") (eq $kind "Role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{ get $rules $scope | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }} }
subjects: [{ kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }} }]
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-failed") $marks | toJson }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: [{{ range .Values.imagePullSecrets }}{ name: {{ quote . }} }, {{ end }}]
      hostNetwork: {{ .Values.hostNetwork }}
      containers:
        - name: uninstall
          image: {{ quote .Values.image }}
          args: {{ concat (list "uninstall" (printf "--namespace=%s" .Release.Namespace)) $flags | toJson }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
{{- end }}
{{- end }}
{{- end }}
