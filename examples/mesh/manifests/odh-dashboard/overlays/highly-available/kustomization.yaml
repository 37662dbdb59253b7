resources:
  - ../../base
replicas:
  - name: odh-dashboard
    count: 2
