{{- if .Values.alerts.enabled }}
{{- $group := first (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $names := list }}
{{- $rules := list }}
{{- range $group.rules }}
{{- $names = append $names .alert }}
{{- if not (has .alert $.Values.alerts.disabled) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- range .Values.alerts.disabled }}
{{- if not (has . $names) }}
{{- fail (printf "lockside: `alerts.disabled` has %s, which is none of %s" . (join ", " $names)) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "lockside.name" . }}
  labels: {{ merge dict .Values.alerts.labels (include "lockside.labels" . | fromYaml) | toJson }}
spec:
  groups:
    - name: {{ $group.name }}
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
