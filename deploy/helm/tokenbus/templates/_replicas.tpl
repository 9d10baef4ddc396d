{{/*
(list $ API-VERSION KIND NAME SETTINGS). JSON: the `annotations` of a workload, the `replicas` to state if any, and
the count that is `kept` against the values. Autoscalers and `kubectl scale` write that field too. Stating another
number than theirs is a conflict for Helm 4, and dropping a field that only Helm owns resets it to 1.
*/}}
{{- define "tokenbus.scale" -}}
{{- $settings := last . -}}
{{- $isAutomatic := $settings.autoscaling.enabled -}}
{{- $wanted := ternary "autoscaled" (toString (int $settings.replicas)) $isAutomatic -}}
{{- $live := lookup (index . 1) (index . 2) (first .).Release.Namespace (index . 3) -}}
{{- $isApplied := false -}}
{{- $owners := list -}}
{{- range dig "metadata" "managedFields" list $live -}}
  {{- /* The installer is known by a label that only it sets, since Flux has another name than Helm. */ -}}
  {{- $isInstaller := hasKey (dig "fieldsV1" "f:metadata" "f:labels" dict .) "f:app.kubernetes.io/component" -}}
  {{- $isApplied = or $isApplied (and $isInstaller (eq .operation "Apply")) -}}
  {{- if hasKey (dig "fieldsV1" "f:spec" dict .) "f:replicas" -}}
    {{- $owners = append $owners (ternary "installer" "other" $isInstaller) -}}
  {{- end -}}
{{- end -}}
{{- /* After scaling to zero, the field has no owner at all. */ -}}
{{- $isHandedOver := and $isApplied (ne (uniq $owners | join ",") "installer") -}}
{{- $isUnchanged := eq (dig "metadata" "annotations" "tokenbus/replicas" $wanted $live) $wanted -}}
{{- $scale := dict "annotations" (dict "tokenbus/replicas" $wanted) -}}
{{- if and $isHandedOver (or $isAutomatic $isUnchanged) -}}
  {{- if not (or $isAutomatic (eq (toString $live.spec.replicas) $wanted)) -}}
    {{- $_ := set $scale "kept" (toString $live.spec.replicas) -}}
  {{- end -}}
{{- else if not $isAutomatic -}}
  {{- $_ := set $scale "replicas" $wanted -}}
{{- else if $live -}}
  {{- $_ := set $scale "replicas" (toString $live.spec.replicas) -}}
{{- end -}}
{{- toJson $scale -}}
{{- end -}}

{{/* The same arguments: the end of a workload's metadata, and the start of its spec. */}}
{{- define "tokenbus.scaledSpec" -}}
{{- $scale := include "tokenbus.scale" . | fromJson -}}
{{ "  " }}annotations: {{ toJson $scale.annotations }}
spec:
  {{- with $scale.replicas }}
  replicas: {{ . }}
  {{- end }}
{{- end -}}
