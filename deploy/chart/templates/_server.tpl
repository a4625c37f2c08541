{{/* The container that a sidecar and a shared server both begin from. Takes what lockside.env takes. */}}
{{- define "lockside.server" -}}
{{- $values := .chart.Values }}
{{- $flags := deepCopy .flags }}
{{- $_ := set $flags "redis" (include "lockside.redisUrl" .chart) }}
{{- $_ := set $flags "http-listen" (printf "%s:%d" $values.http.host (int $values.http.port)) -}}
name: lockside
image: {{ include "lockside.image" .chart | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
env: {{- include "lockside.env" (dict "chart" .chart "files" .files "flags" $flags) | nindent 2 }}
ports:
  - {name: lockside-http, containerPort: {{ $values.http.port }}}
{{- /* Neither probe depends on Redis. A restart would erase the leases that the server could restore. */}}
startupProbe:
  httpGet: {path: /livez, port: {{ $values.http.port }}}
  periodSeconds: 1
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /livez, port: {{ $values.http.port }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
resources: {{ toJson $values.resources }}
securityContext: {{ toJson $values.securityContext }}
volumeMounts:
  - {name: lockside-state, mountPath: /var/lib/lockside}
  - {name: lockside-secrets, mountPath: /etc/lockside, readOnly: true}
{{- end }}
