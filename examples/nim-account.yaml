# Needs a Secret "ngc-key" with the NGC key in its field api_key. See docs/nim.md.
apiVersion: nim.opendatahub.io/v1
kind: Account
metadata:
  name: nim
spec:
  apiKeySecret:
    name: ngc-key
