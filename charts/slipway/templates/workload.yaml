{{- /* src/operator/install/workload.ts says the same, with the reasons, and a test holds the two together. */ -}}
{{- $image := required "image: is required. No image is published: build the Dockerfile, push it, and set image." .Values.image }}
{{- $instances := include "slipway.instances" . | fromJson }}
{{- if and .Values.hostNetwork (gt (len $instances) 1) }}
{{- fail "hostNetwork: cannot be used with a part that has its own Deployment" }}
{{- end }}
{{- include "slipway.checkLease" .Values.settings }}
{{- $fixed := list }}
{{- range $path := (include "slipway.generated" (list . "shared") | fromJson).restartSettings }}
{{- $value := $.Values.settings }}
{{- range splitList "." $path }}{{ $value = $value | default dict | pluck . | first }}{{ end }}
{{- if not (kindIs "invalid" $value) }}{{ $fixed = append $fixed (printf "%s=%v" $path $value) }}{{ end }}
{{- end }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: slipway-critical-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: slipway
spec:
  hard: { pods: 1M }
  scopeSelector:
    matchExpressions:
      - { scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical] }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: slipway-settings
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: slipway
data:
  settings.yaml: |
    {{- toYaml .Values.settings | nindent 4 }}
{{- range $name, $parts := $instances }}
{{- with $ }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "slipway.labels" $name | nindent 4 }}
spec:
  selector:
    app.kubernetes.io/name: {{ $name }}
  ports:
    - { name: webhooks, port: 443, targetPort: webhooks }
    - { name: metrics, port: 8080, targetPort: metrics }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "slipway.labels" $name | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ $name }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }} }
  template:
    metadata:
      labels: {{- include "slipway.labels" $name | nindent 8 }}
      annotations:
        slipway.dev/restart-settings: {{ join " " $fixed | quote }}
    spec:
      serviceAccountName: {{ $name }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      terminationGracePeriodSeconds: 40
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: {{ $name }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      imagePullSecrets: [{{ range .Values.imagePullSecrets }}{ name: {{ quote . }} }, {{ end }}]
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - name: operator
          image: {{ quote $image }}
          args: [operator, --config=/etc/slipway/settings.yaml, "--parts={{ join "," $parts }}"]
          env:
            - { name: SLIPWAY_IMAGE, value: {{ quote $image }} }
            {{- with .Values.imagePullSecrets }}
            - { name: SLIPWAY_IMAGE_PULL_SECRETS, value: {{ join "," . | quote }} }
            {{- end }}
            {{- with .Values.proxy }}
            {{- with .httpsProxy }}
            - { name: HTTPS_PROXY, value: {{ quote . }} }
            {{- end }}
            {{- with .httpProxy }}
            - { name: HTTP_PROXY, value: {{ quote . }} }
            {{- end }}
            {{- if or .httpsProxy .httpProxy }}
            - name: NO_PROXY
              value: {{ list "$(KUBERNETES_SERVICE_HOST)" ".svc" ".cluster.local" .noProxy | compact | join "," | quote }}
            {{- end }}
            {{- end }}
            {{- if .Values.trustedCa.configMap }}
            - { name: NODE_EXTRA_CA_CERTS, value: {{ printf "/etc/slipway-ca/%s" .Values.trustedCa.key | quote }} }
            {{- end }}
          ports:
            - { name: metrics, containerPort: 8080 }
            - { name: probes, containerPort: 8081 }
            - { name: webhooks, containerPort: 9443 }
          startupProbe: { httpGet: { path: /healthz, port: probes }, periodSeconds: 1, failureThreshold: 120 }
          livenessProbe: { httpGet: { path: /healthz, port: probes }, periodSeconds: 20, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: probes }, periodSeconds: 5, timeoutSeconds: 5 }
          lifecycle:
            preStop: { sleep: { seconds: 5 } }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/slipway, readOnly: true }
            - { name: scratch, mountPath: /tmp, readOnly: false }
            {{- if .Values.trustedCa.configMap }}
            - { name: trusted-ca, mountPath: /etc/slipway-ca, readOnly: true }
            {{- end }}
      volumes:
        - { name: settings, configMap: { name: slipway-settings } }
        - { name: scratch, emptyDir: { sizeLimit: 2Gi } }
        {{- with .Values.trustedCa.configMap }}
        - { name: trusted-ca, configMap: { name: {{ quote . }} } }
        {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "slipway.labels" $name | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ $name }}
{{- end }}
{{- end }}
{{- end }}
