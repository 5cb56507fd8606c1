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

{{/* Refuses to expose a daemon that has no token. Takes the chart's context, and the value that exposes it. */}}
{{- define "spotcast.requireGuard" -}}
{{- $values := (first .).Values }}
{{- $token := $values.token.existingSecret }}
{{- /* A variable in `env` comes later in the pod's list, so it is the one that counts. */}}
{{- range $values.env | default list }}
{{- if eq .name "SPOTCAST_TOKEN" }}
{{- $token = or .value .valueFrom }}
{{- end }}
{{- end }}
{{- if not (or $token $values.token.guardedElsewhere) }}
{{- fail (printf "With %s and no token, anyone who reaches the daemon can read your jobs and spend. Set token.existingSecret, or token.guardedElsewhere=true if something else keeps them out." (last .)) }}
{{- end }}
{{- end -}}

{{/* JSON's plain values and lists are TOML too. */}}
{{- define "spotcast.toml" -}}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- printf "%s = %s\n" $key (toJson $value) }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The config file. Jobs and requirements are tables, so they come last. */}}
{{- define "spotcast.config" -}}
{{- $config := .Values.config | default dict }}
{{- if hasKey $config "token" }}
{{- fail "config.token would be readable in a ConfigMap. Use token.existingSecret." }}
{{- end }}
{{- range $key, $_ := pick $config "db" "listen" }}
{{- fail (printf "The chart sets config.%s. See persistence and service." $key) }}
{{- end }}
{{- include "spotcast.toml" (omit $config "job" "requirement") }}
{{- range $name, $tables := pick $config "job" "requirement" }}
{{- range $tables }}
{{- printf "[[%s]]\n%s" $name (include "spotcast.toml" .) }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The settings whose change restarts the pod. The running daemon reloads the others. */}}
{{- define "spotcast.startupConfig" -}}
{{- $config := .Values.config | default dict }}
{{- include "spotcast.toml" (pick $config "allowed_hosts" "demo" "interval" "log_format") }}
{{- end -}}

{{/*
The text of a file in files/, given the chart's context and the file's name. It is never run as a template.
Those files are links to the ones that Compose uses, and `helm package` stores what they lead to.
*/}}
{{- define "spotcast.file" -}}
{{- $path := printf "files/%s" (last .) }}
{{- $text := (first .).Files.Get $path }}
{{- if hasPrefix "../" $text }}
{{- fail (printf "%s was checked out as text, not as a link. Clone with `git -c core.symlinks=true`." $path) }}
{{- end }}
{{- $text }}
{{- end -}}
