{{- if .Values.monitoring.enabled }}
{{- $labels := merge (dict "app.kubernetes.io/part-of" "slipway") .Values.monitoring.labels }}
{{- $reader := "slipway-metrics-reader" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $reader }}
  namespace: {{ .Release.Namespace | quote }}
  labels: { app.kubernetes.io/part-of: slipway }
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $reader }}
  namespace: {{ .Release.Namespace | quote }}
  labels: { app.kubernetes.io/part-of: slipway }
  annotations: { kubernetes.io/service-account.name: {{ $reader }} }
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $reader }}
  labels: { app.kubernetes.io/part-of: slipway }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $reader }} }
subjects: [{ kind: ServiceAccount, name: {{ $reader }}, namespace: {{ .Release.Namespace | quote }} }]
{{- range $name, $_ := include "slipway.instances" . | fromJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "slipway.labels" $name | nindent 6 }}
  endpoints:
    - port: metrics
      scheme: https
      honorLabels: true
      authorization:
        credentials: { name: {{ $reader }}, key: token }
      tlsConfig:
        serverName: {{ $name }}.{{ $.Release.Namespace }}.svc
        ca:
          secret: { name: {{ $name }}-webhook-tls, key: ca.crt }
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: slipway
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: slipway-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: slipway
    grafana_dashboard: "1"
data:
  slipway.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
