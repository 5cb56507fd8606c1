apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "spotcast.metadata" . | nindent 2 }}
data:
  config.toml: {{ include "spotcast.config" . | quote }}
