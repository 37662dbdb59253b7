{{- if .Values.monitoring.enabled }}
{{- $labels := merge (dict "app.kubernetes.io/part-of" "slipway") .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: slipway
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/part-of: slipway
  endpoints:
    - { port: metrics, honorLabels: true }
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
