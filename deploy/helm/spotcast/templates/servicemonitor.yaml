{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "spotcast.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # This makes the job "spotcast", as the alert rules expect, whatever the release's name.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "spotcast.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.token.existingSecret }}
      authorization:
        type: Bearer
        credentials:
          name: {{ . | quote }}
          key: {{ $.Values.token.key | quote }}
      {{- end }}
      # A new pod continues the old one's series.
      relabelings:
        - action: replace
          targetLabel: instance
          replacement: {{ include "spotcast.name" . }}.{{ .Release.Namespace }}
        - action: labeldrop
          regex: pod
{{- end }}
