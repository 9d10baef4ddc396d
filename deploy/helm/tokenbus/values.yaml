# docs/kubernetes.md explains these. A value named `...Secret` points at one key of a Secret that you have made.

# Each entry is one set of workers, and may also set anything under `worker` for itself.
models:
  - model: HuggingFaceTB/SmolLM2-135M-Instruct  # A Hugging Face name, or a folder in the pod.
    name: smol  # What clients ask for. The default is `model`.
    aliases: []

# Such as registry.example.com/team. It goes before a frontend's or worker's repository that names no host.
imageRegistry: ""
imagePullSecrets: []
fullnameOverride: ""

apiKeys:
  # The file that `tokenbus keys add` writes, which holds only hashes: --set-file apiKeys.content=keys.toml
  # An empty file lets nobody in.
  content: null
  existingSecret: {name: "", key: keys.toml}
  # Unless this is true, a route, Ingress, LoadBalancer or NodePort needs keys, and upgrades must keep `content`.
  allowPublicWithoutKeys: false

huggingFace:
  tokenSecret: {name: "", key: token}

# What every model starts from. A model's maps are merged with these, and its lists replace them.
worker:
  image: {repository: tokenbus-worker, tag: "", pullPolicy: IfNotPresent}  # The default tag is the chart's appVersion.
  replicas: 1
  nodes: 1  # Pods that share each replica's engine. More than one needs the LeaderWorkerSet controller.
  gpus: 1  # For each pod. Tensor parallelism takes those that the parallel sizes in `options` leave.
  gpuResource: nvidia.com/gpu
  # Flags of `tokenbus worker` and of vLLM, without their dashes: {max-model-len: 8192, enforce-eager: true}
  options: {}
  chatTemplate: ""  # Jinja text that replaces the model's own.
  loadTimeoutSeconds: 1800  # To download and load the model, after which the container is restarted.
  drainSeconds: 120  # To finish requests before the rest are handed over. The grace period follows from it.
  rollout: replace  # `replace` stops a worker first, and needs no spare GPU. `surge` starts one first.
  sharedMemory: 8Gi
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  autoscaling:  # Needs KEDA, monitoring.serviceMonitor and monitoring.prometheusUrl.
    enabled: false
    minReplicas: 1
    maxReplicas: 4
    requestsPerWorker: 64  # Queued and running.
    scaleDownDelaySeconds: 600
    query: ""  # PromQL that replaces the chart's count of requests.
  # More workers, which only read prompts. They have the model's settings, and any but `chatTemplate` may be changed here.
  prefill:
    enabled: false
    replicas: 1
    autoscaling:
      enabled: false
      minReplicas: 1
      maxReplicas: 4
      requestsPerWorker: 4  # At a prefill worker, or waiting for one.
      scaleDownDelaySeconds: 600
      query: ""
  resources:
    requests: {cpu: 2, memory: 8Gi}
  env: {}  # NAME: text, or NAME: {valueFrom: ...}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  affinity: {}
  topologySpreadConstraints: []  # If empty, pods prefer different nodes.
  runtimeClassName: ""
  priorityClassName: ""
  serviceAccountName: ""
  podAnnotations: {}
  podLabels: {}
  extraVolumes: []
  extraVolumeMounts: []
  podSecurityContext: &podSecurityContext
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  securityContext: &securityContext
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}

# Where workers keep downloads, at /models. Choose at most one; with none, each new pod downloads again.
modelCache:
  existingClaim: ""
  hostPath: ""  # A folder on each node that user 10001 can write.
  newClaim:
    enabled: false
    size: 200Gi
    storageClassName: ""
    accessMode: ReadWriteMany

frontend:
  image: {repository: tokenbus-frontend, tag: "", pullPolicy: IfNotPresent}
  replicas: 2
  options: {}  # Flags of `tokenbus frontend`, without their dashes: {log-format: json, usage-log: "-"}
  requestTemplate: {}  # Defaults for what a request leaves out: {model: smol, temperature: 0.7}
  routes: {}  # Aliases and fall-backs, which need no restart: {"claude-*": {models: {big: 1}, fallbacks: [small]}}
  drainSeconds: 300  # To finish open requests. The grace period follows from it.
  lameDuckSeconds: 10  # The first part of the drain, in which load balancers may still send requests.
  service: {type: ClusterIP, port: 80, annotations: {}}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    cpuPercent: 60  # Of the CPU request.
  resources:
    requests: {cpu: 1, memory: 512Mi}  # A frontend uses one core for each of its `processes`.
  env: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  runtimeClassName: ""
  priorityClassName: ""
  serviceAccountName: ""
  podAnnotations: {}
  podLabels: {}
  extraVolumes: []
  extraVolumeMounts: []
  podSecurityContext: *podSecurityContext
  securityContext: *securityContext

# A route from a Gateway of yours, which also ends TLS.
httpRoute:
  enabled: false
  parentRefs: []  # Such as {name: public, namespace: gateways, sectionName: https}
  hostnames: []  # If empty, those of the Gateway's listener.
  timeout: 0s  # For a whole answer. 0s is none, and "" leaves the Gateway's own, which may be 15 s.
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  annotations: {}  # Merged over the chart's, which turn ingress-nginx's buffering off.
  tls:
    enabled: true
    secretName: ""  # The default is FULLNAME-tls.

nats:
  # Keeps this release apart from others on the same NATS. The default is KUBERNETES-NAMESPACE-RELEASE.
  namespace: ""
  # With a `url`, the chart runs no NATS of its own.
  external:
    url: ""  # nats://HOST:4222 or tls://HOST:4222, or several joined by commas.
    user: ""
    passwordSecret: {name: "", key: password}
    tokenSecret: {name: "", key: token}
    credentialsSecret: {name: "", key: nats.creds}
    caSecret: {name: "", key: ca.crt}
    certSecret: {name: "", key: tls.crt}
    keySecret: {name: "", key: tls.key}
  bundled:
    image: {repository: nats, tag: 2.12.15-alpine, pullPolicy: IfNotPresent}  # It must have a shell.
    replicas: 3  # 1, 3 or 5.
    # Generated if no name is given. Give one where Helm only renders, as under Argo CD.
    passwordSecret: {name: "", key: password}
    persistence: {enabled: true, size: 10Gi, storageClassName: ""}  # For stored Responses and budgets.
    disruptionBudget: {enabled: true, maxUnavailable: 1}
    resources:
      requests: {cpu: 250m, memory: 256Mi}
    nodeSelector: {}
    tolerations: []
    affinity: {}
    topologySpreadConstraints: []
    runtimeClassName: ""
    priorityClassName: ""
    serviceAccountName: ""
    podAnnotations: {}
    podLabels: {}
    podSecurityContext: *podSecurityContext
    securityContext: *securityContext

# Limits what reaches the pods, not what leaves them. The lists hold NetworkPolicy peers.
networkPolicy:
  enabled: true
  apiFrom: []  # If empty, anyone.
  adminFrom:  # Metrics and the fleet page, which need no key. If empty, anyone.
    - namespaceSelector: {}
  extraNatsFrom: []  # Besides this release's frontends and workers.

monitoring:
  serviceMonitor: {enabled: false, interval: 15s, labels: {}}
  prometheusRule: {enabled: false, labels: {}}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}
  prometheusUrl: ""  # Where KEDA asks for the number of requests.
