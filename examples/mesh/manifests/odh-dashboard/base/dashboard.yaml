apiVersion: v1
kind: Secret
metadata:
  name: dashboard-session
  annotations:
    secret-generator.opendatahub.io/name: SESSION_KEY
    secret-generator.opendatahub.io/type: random
    secret-generator.opendatahub.io/complexity: "32"
---
apiVersion: v1
kind: Service
metadata:
  name: odh-dashboard
spec:
  selector:
    app: odh-dashboard
  ports:
    - name: http
      port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: odh-dashboard
spec:
  selector:
    matchLabels:
      app: odh-dashboard
  template:
    metadata:
      labels:
        app: odh-dashboard
    spec:
      containers:
        - name: web
          image: nginxinc/nginx-unprivileged:stable
          envFrom:
            - configMapRef:
                name: dashboard-settings
            - secretRef:
                name: dashboard-session-generated
