# `slipway manifests --values FILE` takes the same values.

# Required. No image is published: build the Dockerfile and push it.
image: ""
# Names of Secrets in the release's namespace.
imagePullSecrets: []

# A part that is off gets no rights, webhook or CRD.
parts:
  queue: true
  capacity: true
  ray: true
  nim: true
  numa: true
  # Its own ServiceAccount gets cluster-admin rights. Read docs/mesh.md first.
  mesh: false

# The operator's settings, as in docs/settings.md. Most changes apply without a restart.
settings: {}

replicas: 2
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1Gi
nodeSelector: {}
tolerations: []
priorityClassName: system-cluster-critical
# For clusters whose API server cannot reach pod addresses. The pod then needs the privileged Pod Security level.
hostNetwork: false

# For calls to NVIDIA, OCM and KfDef repositories. The API server and Services are never proxied.
proxy:
  httpsProxy: ""
  httpProxy: ""
  noProxy: ""
# A ConfigMap in the release's namespace with more certificate authorities to trust.
trustedCa:
  configMap: ""
  key: ca-bundle.crt

# A ServiceMonitor and alerts for the Prometheus operator, and a Grafana dashboard.
monitoring:
  enabled: false
  labels: {}

# CRDs to leave out. Helm itself skips those that someone else installed, but `helm template` cannot see them.
skipCrds: []
