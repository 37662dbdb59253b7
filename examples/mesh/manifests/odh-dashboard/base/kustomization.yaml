resources:
  - dashboard.yaml
configMapGenerator:
  - name: dashboard-settings
    envs:
      - params.env
