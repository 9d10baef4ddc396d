{{- /* What values.schema.json cannot say, or cannot say clearly. This file renders nothing. */ -}}

{{- /* (list WHERE SETTINGS): for the frontend and each model. */ -}}
{{- define "tokenbus.checkProcess" -}}
{{- $where := first . -}}
{{- $settings := last . -}}
{{- $values := dict "port" "frontend.service.port" "admin-port" "networkPolicy.adminFrom" "drain-seconds" "drainSeconds"
      "lame-duck-seconds" "lameDuckSeconds" "api-keys" "apiKeys" "request-template" "requestTemplate" "routes" "frontend.routes"
      "model" "models[].model" "served-model-name" "models[].name and aliases" "namespace" "nats.namespace" -}}
{{- range $option, $_ := $settings.options -}}
  {{- with ternary "nats.external" (get $values $option) (regexMatch "^nats(-|$)" $option) -}}
    {{- fail (printf "%s: the chart sets the option %s itself; see %s" $where $option .) -}}
  {{- end -}}
{{- end -}}
{{- if gt (int $settings.autoscaling.minReplicas) (int $settings.autoscaling.maxReplicas) -}}
  {{- fail (print $where ": autoscaling.minReplicas is above maxReplicas") -}}
{{- end -}}
{{- end -}}

{{- $frontend := .Values.frontend -}}
{{- include "tokenbus.checkProcess" (list "frontend" $frontend) -}}
{{- if gt (int $frontend.lameDuckSeconds) (int $frontend.drainSeconds) -}}
  {{- fail "frontend.lameDuckSeconds is part of frontend.drainSeconds, so it cannot be longer" -}}
{{- end -}}
{{- if and $frontend.autoscaling.enabled (not (or (dig "resources" "requests" "cpu" "" $frontend) (dig "resources" "limits" "cpu" "" $frontend))) -}}
  {{- fail "frontend.autoscaling needs frontend.resources.requests.cpu" -}}
{{- end -}}

{{- $keys := .Values.apiKeys -}}
{{- $route := .Values.httpRoute | default dict -}}
{{- if and (kindIs "string" $keys.content) $keys.existingSecret.name -}}
  {{- fail "Set apiKeys.content or apiKeys.existingSecret.name, not both" -}}
{{- end -}}
{{- if not (or (include "tokenbus.keysSecret" .) $keys.allowPublicWithoutKeys) -}}
  {{- $remedy := "Set apiKeys.content or apiKeys.existingSecret.name, or else apiKeys.allowPublicWithoutKeys=true" -}}
  {{- if or .Values.ingress.enabled $route.enabled (ne $frontend.service.type "ClusterIP") -}}
    {{- fail (print "This would open the API to anyone. " $remedy) -}}
  {{- else if lookup "v1" "Secret" .Release.Namespace (print (include "tokenbus.fullname" .) "-api-keys") -}}
    {{- /* A forgotten --set-file, perhaps behind a gateway that the chart knows nothing of. */ -}}
    {{- fail (print "This upgrade would turn the release's API keys off. " $remedy) -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) -}}
  {{- fail "ingress.enabled needs ingress.host" -}}
{{- end -}}
{{- if and $route.enabled (not $route.parentRefs) -}}
  {{- fail "httpRoute.enabled needs httpRoute.parentRefs, which name your Gateway" -}}
{{- end -}}

{{- $cache := .Values.modelCache -}}
{{- if gt (list $cache.existingClaim $cache.hostPath $cache.newClaim.enabled | compact | len) 1 -}}
  {{- fail "modelCache: choose one of existingClaim, hostPath and newClaim" -}}
{{- end -}}

{{- with .Values.nats.external -}}
  {{- $logins := list .passwordSecret.name .tokenSecret.name .credentialsSecret.name | compact -}}
  {{- if contains "@" .url -}}
    {{- fail "nats.external.url would show its credentials in every pod's spec; use passwordSecret or tokenSecret" -}}
  {{- else if and (not .url) (or $logins .user .caSecret.name .certSecret.name .keySecret.name) -}}
    {{- fail "nats.external has credentials or certificates, but no url" -}}
  {{- else if gt (len $logins) 1 -}}
    {{- fail "nats.external: choose one of passwordSecret, tokenSecret and credentialsSecret" -}}
  {{- else if ne (empty .user) (empty .passwordSecret.name) -}}
    {{- fail "nats.external: user and passwordSecret go together" -}}
  {{- else if ne (empty .certSecret.name) (empty .keySecret.name) -}}
    {{- fail "nats.external: certSecret and keySecret go together" -}}
  {{- end -}}
{{- end -}}

{{- $deployments := dict -}}
{{- $served := dict -}}
{{- range $worker := include "tokenbus.workers" . | fromJsonArray -}}
  {{- $where := .place -}}
  {{- include "tokenbus.checkProcess" (list $where .) -}}
  {{- with get $deployments .deployment -}}
    {{- fail (printf "%s and %s need different names; to serve one model from both, give them an alias in common" . $where) -}}
  {{- end -}}
  {{- $_ := set $deployments .deployment $where -}}
  {{- range .names -}}
    {{- if ne (get $served . | default $worker.model) $worker.model -}}
      {{- fail (printf "%s: the name %s would mean both %s and %s" $where . (get $served .) $worker.model) -}}
    {{- end -}}
    {{- $_ := set $served . $worker.model -}}
  {{- end -}}
  {{- if or (dig "resources" "limits" .gpuResource "" .) (dig "resources" "requests" .gpuResource "" .) -}}
    {{- fail (printf "%s: ask for %s with gpus, not under resources" $where .gpuResource) -}}
  {{- end -}}
  {{- if eq .kind "LeaderWorkerSet" -}}
    {{- range $option, $_ := pick (.options | default dict) "nnodes" "node-rank" "master-addr" "headless" -}}
      {{- fail (printf "%s: the chart sets the option %s itself; see nodes" $where $option) -}}
    {{- end -}}
    {{- if eq (get (.options | default dict) "engine") "sim" -}}
      {{- fail (print $where ": the simulator runs on one node") -}}
    {{- end -}}
    {{- if not ($.Capabilities.APIVersions.Has .apiVersion) -}}
      {{- fail (printf "%s: several nodes need the LeaderWorkerSet controller. Install it, or give `helm template` --api-versions %s" $where .apiVersion) -}}
    {{- end -}}
  {{- end -}}
  {{- if and .role (hasKey (.options | default dict) "role") -}}
    {{- fail (print $where ": the chart sets the option role itself; see prefill") -}}
  {{- end -}}
  {{- if and (eq (get . "role") "prefill") .autoscaling.enabled (not .autoscaling.minReplicas) (not .autoscaling.query) -}}
    {{- fail (print $where ": autoscaling.minReplicas must be at least 1. No request waits for an empty prefill pool, so none would wake it") -}}
  {{- end -}}
  {{- if and .chatTemplate (hasKey (.options | default dict) "chat-template") -}}
    {{- fail (print $where ": set chatTemplate or the option chat-template, not both") -}}
  {{- end -}}
  {{- if and .autoscaling.enabled (not $.Values.monitoring.prometheusUrl) -}}
    {{- fail (print $where ": autoscaling needs monitoring.prometheusUrl") -}}
  {{- end -}}
  {{- if and .autoscaling.enabled (not .autoscaling.query) (not $.Values.monitoring.serviceMonitor.enabled) -}}
    {{- fail (print $where ": autoscaling needs monitoring.serviceMonitor.enabled, or an autoscaling.query of your own") -}}
  {{- end -}}
{{- end -}}
