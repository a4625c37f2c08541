{{/* At most 52 characters, which is the limit of a StatefulSet. */}}
{{- define "lockside.name" -}}
{{- if contains "lockside" .Release.Name -}}
{{ .Release.Name | trunc 52 | trimSuffix "-" }}
{{- else -}}
{{ .Release.Name | trunc 43 | trimSuffix "-" }}-lockside
{{- end -}}
{{- end }}

{{- define "lockside.labels" -}}
app.kubernetes.io/name: lockside
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{/* It has no default. One made of the release's name would let a canary hold a lock beside the stable release. */}}
{{- define "lockside.namespace" -}}
{{ required "lockside: set `namespace` to the name of the service whose locks these are" .Values.namespace }}
{{- end }}

{{- define "lockside.image" -}}
{{- $repository := required "lockside: set `image.repository` to where you pushed the image" .Values.image.repository -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "lockside.pullSecrets" -}}
{{- range .Values.image.pullSecrets }}
- name: {{ . | quote }}
{{- end }}
{{- end }}
