# One image serves the controller, the injector and every sidecar.
# None is published: build it from the Dockerfile and push it where your nodes can pull it.
image:
  repository: shunter
  # Empty means the chart's appVersion.
  tag: ""
  # As in sha256:0123..., to pin the tag.
  digest: ""
  pullPolicy: IfNotPresent

# For the controller and the injector, as in [{name: registry}]. A sidecar uses its own pod's.
imagePullSecrets: []

# For every process, sidecars included: debug, info, warning or error.
logLevel: info

# Serve only this namespace, with Roles in place of ClusterRoles. Empty means the whole cluster.
watchNamespace: ""

# The hosts that backends and tools may name, as in ["*.{namespace}.svc", "api.example.com:443"]. Empty means any.
allowedHosts: []

# The namespaces that may grant backends, reserve any URL, and limit other namespaces' GPUs.
# Empty: any namespace may grant, and reserve its own Services, and none may limit GPUs.
fleetOwners: []

networkPolicies:
  # Let only routers reach the controller and the collector.
  enabled: false
  # Others who may, such as Prometheus, as NetworkPolicy peers.
  extraPeers: []

# HTTPS to the controller and the collector, and among the controllers.
tls:
  # A kubernetes.io/tls Secret in the release's namespace, valid for both Services. It may be rotated.
  secret: ""
  # The authority, in PEM, that sidecars and routers are to trust. Empty if the system's own will do.
  ca: ""

crds:
  # Install and upgrade the CRDs with the chart. Uninstalling never removes them.
  install: true

controller:
  # One leads, under a Lease. The others hand routers' polls on to it, and take over if it goes.
  replicas: 2
  # Keeps a leader during an upgrade. Leave it off while a controller of the first release is running.
  rollingUpdate: false
  # Plans are solved in worker processes, which count against the memory limit.
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  serviceAccountAnnotations: {}

# Where load is read. With no URL, the controller reads each backend's own /metrics.
prometheus:
  url: ""
  # A Secret in the release's namespace with a bearer token under the key `token`.
  tokenSecret: ""
  # A ConfigMap in the release's namespace with a CA under the key `ca.crt`.
  caConfigMap: ""
  # For Mimir, Cortex or Thanos.
  tenant: ""
  tenantHeader: X-Scope-OrgID
  # Lets whoever may write a ModelBackend run PromQL of their own, and so read any series.
  allowQueries: false

metrics:
  # Whether the controller may fetch /metrics from the hosts that ModelBackends name.
  direct: true

scaling:
  # GPUs that all scaled backends may hold together. null means no limit.
  gpuBudget: null
  # Of one GPU for an hour, in the unit of backends' cost. It weighs hosted backends against replicas.
  gpuHourPrice: 2
  # What may be scaled besides Deployments and StatefulSets, as in
  # [{apiGroup: leaderworkerset.x-k8s.io, resource: leaderworkersets}].
  otherKinds: []

# For watching Shunter itself. The first two need the Prometheus Operator's CRDs.
monitoring:
  # PodMonitors for the controller and for every sidecar.
  podMonitors: false
  # A PrometheusRule.
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # Added to all three, for the selectors of your Prometheus and Grafana.
  labels: {}

# Stores the trajectories of runs, and serves the page that shows them.
collector:
  enabled: true
  # More than one needs PostgreSQL.
  replicas: 1
  retentionDays: 14
  # Past this, the largest namespaces lose their oldest runs. Keep it under half of the volume.
  maxMegabytes: 4096
  costRetentionDays: 731
  # Also lets in whoever RBAC allows, by SubjectAccessReview.
  accessReviews: false
  # An authenticating proxy. It needs accessReviews.
  proxy:
    # A Secret in the release's namespace. The proxy sends its key `secret` in Shunter-Proxy-Secret.
    secretName: ""
    userHeader: X-Forwarded-User
    # Set it only if the proxy always replaces that header.
    groupsHeader: ""
    # Put before users and groups, as role bindings have it.
    prefix: ""
  postgresql:
    # A Secret in the release's namespace with a postgresql:// URL. Empty means SQLite.
    urlSecret: ""
    urlKey: uri
  # For SQLite. Without it, runs last as long as the collector's pod.
  persistence:
    enabled: true
    size: 10Gi
    # Empty means the cluster's default.
    storageClass: ""
    existingClaim: ""
  # Lets the image's user write to the volume. 0 leaves it out, as OpenShift needs.
  fsGroup: 65532
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  service:
    type: ClusterIP
    annotations: {}

# Adds Shunter to the ClusterRoles view, edit and admin.
userRoles:
  enabled: true

# Finds the step at fault in failed runs, with a CronJob in each of these namespaces. They must exist.
attribution:
  namespaces: []
  schedule: "*/15 * * * *"
  # Model calls for one run, and for one job.
  maxCalls: 100
  totalCalls: 1000
  maxSeconds: 600
  judge:
    # A ModelBackend that each of those namespaces has. Empty means rules and replays alone.
    backend: ""
    contextTokens: 8192
    stepByStep: false
    evaluators: true
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Runs `shunter optimize` with a CronJob in each of these namespaces, which must exist. It only leaves a proposal.
optimize:
  namespaces: []
  schedule: "0 3 * * 1"
  # Required: the most that one job may spend on measuring, in the unit of your prices.
  maxCost: null
  maxDisagreement: 0.05
  confidence: 0.95
  # The share of runs that a proposal rolls out to.
  percent: 10
  samples: 600
  # How far back runs are read.
  since: 168h
  # If any are named, only these are tried. A hosted backend must be named, and so must one behind a gateway.
  backends: []
  # Compares prose. Empty means the backend that a step has now.
  judge: ""
  maxSeconds: 14400
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

injector:
  # Without the webhook, add sidecars with `shunter inject`.
  enabled: true
  replicas: 2
  # While no injector answers, Fail refuses labelled pods and Ignore admits them with no sidecar.
  failurePolicy: Fail
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}

sidecar:
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 512Mi}
  # For sidecars and shared routers, as in {OTEL_EXPORTER_OTLP_ENDPOINT: "http://otel.monitoring:4318"}.
  env: {}

# Shared routers, at most one for each namespace, as in [{namespace: shop, keysSecret: router-keys}].
# With `gateway` in place of keysSecret, it is that namespace's gateway for other teams, as in
# [{namespace: models, secrets: [model-keys], gateway: {modelServers: {matchLabels: {app: vllm}}}}].
routers: []
