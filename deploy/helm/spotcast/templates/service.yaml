{{- if has .Values.service.type (list "NodePort" "LoadBalancer") }}
{{- include "spotcast.requireGuard" (list . (print "service.type=" .Values.service.type)) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "spotcast.metadata" . | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  # A daemon that can't collect never gets ready, and its metrics are what says so.
  publishNotReadyAddresses: true
  selector:
    {{- include "spotcast.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
