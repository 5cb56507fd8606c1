{{- /* The brackets allow for `helm upgrade --reuse-values` from a chart that had no such key. */}}
{{- if (.Values.ingress).enabled }}
{{- if not .Values.ingress.hosts }}
{{- fail "Set ingress.hosts to the names that lead to the daemon." }}
{{- end }}
{{- include "spotcast.requireGuard" (list . "ingress.enabled") }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "spotcast.metadata" . | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tls }}
  tls:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range .Values.ingress.hosts }}
    - host: {{ . | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "spotcast.name" $ }}
                port: {name: http}
    {{- end }}
{{- end }}
