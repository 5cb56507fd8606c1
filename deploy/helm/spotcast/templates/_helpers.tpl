{{- define "spotcast.name" -}}
{{- ternary .Release.Name (printf "%s-spotcast" .Release.Name) (contains "spotcast" .Release.Name) -}}
{{- end -}}

{{- define "spotcast.selector" -}}
app.kubernetes.io/name: spotcast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "spotcast.labels" -}}
{{ include "spotcast.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "spotcast.metadata" -}}
name: {{ include "spotcast.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "spotcast.labels" . | nindent 2 }}
{{- end -}}

{{- define "spotcast.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "spotcast.name" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{/* JSON's plain values and lists are TOML too. The jobs are tables, so they come last. */}}
{{- define "spotcast.config" -}}
{{- range $key, $value := .Values.config }}
{{- if eq $key "token" }}
{{- fail "config.token would be readable in a ConfigMap. Use token.existingSecret." }}
{{- else if has $key (list "db" "listen") }}
{{- fail (printf "The chart sets config.%s. See persistence and service." $key) }}
{{- else if not (or (eq $key "job") (kindIs "invalid" $value)) }}
{{- printf "%s = %s\n" $key (toJson $value) }}
{{- end }}
{{- end }}
{{- range (.Values.config | default dict).job }}
{{- print "[[job]]\n" }}
{{- range $key, $value := . }}
{{- printf "%s = %s\n" $key (toJson $value) }}
{{- end }}
{{- end }}
{{- end -}}
