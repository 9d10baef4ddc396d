{{/* (list TEXT LENGTH): TEXT as a DNS label. If it has to change, a hash keeps it apart from similar texts. */}}
{{- define "tokenbus.dnsLabel" -}}
{{- $text := first . -}}
{{- $length := last . -}}
{{- if and (regexMatch "^[a-z]([a-z0-9-]*[a-z0-9])?$" $text) (le (len $text) $length) -}}
{{- $text -}}
{{- else -}}
{{- $plain := regexReplaceAll "[^a-z0-9]+" (lower $text) "-" -}}
{{- $start := regexReplaceAll "^[^a-z]+" $plain "" | default "tokenbus" | trunc (sub $length 9 | int) -}}
{{- printf "%s-%s" (trimSuffix "-" $start) (sha256sum $text | trunc 8) -}}
{{- end -}}
{{- end -}}

{{- define "tokenbus.fullname" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-tokenbus") (contains "tokenbus" .Release.Name) -}}
{{- include "tokenbus.dnsLabel" (list (.Values.fullnameOverride | default $name) 40) -}}
{{- end -}}

{{/* (list $ COMPONENT), or (list $ "worker" DEPLOYMENT) for one model's workers. */}}
{{- define "tokenbus.selector" -}}
app.kubernetes.io/name: tokenbus
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- if eq (len .) 3 }}
tokenbus/deployment: {{ last . }}
{{- end }}
{{- end -}}

{{/* (list $ DEPLOYMENT): one model's workers together with their followers. */}}
{{- define "tokenbus.groupSelector" -}}
{{- omit (include "tokenbus.selector" (list (first .) "worker" (last .)) | fromYaml) "app.kubernetes.io/component" | toYaml -}}
{{- end -}}

{{/* (list $ COMPONENT NAME [LABELS]): an object's metadata. A NAME that starts with "-" follows the full name. */}}
{{- define "tokenbus.metadata" -}}
{{- $root := first . -}}
{{- $name := index . 2 -}}
name: {{ if hasPrefix "-" $name }}{{ include "tokenbus.fullname" $root }}{{ end }}{{ $name }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- $own := include "tokenbus.selector" (slice . 0 2) | fromYaml }}
  {{- $_ := set $own "app.kubernetes.io/version" $root.Chart.AppVersion }}
  {{- $_ := set $own "app.kubernetes.io/managed-by" $root.Release.Service }}
  {{- merge $own (slice . 3 | first | default dict) | toYaml | nindent 2 }}
{{- end -}}
