# The comment above each value is its entry in docs/reference/chart.md. After an edit, run `make generate`.

image:
  # The image of the controller, the injector and every sidecar. None is published, so build it from the
  # Dockerfile and push it where your nodes can pull it.
  repository: shunter
  # The image's tag. Empty means the chart's `appVersion`.
  tag: ""
  # Pins the image, for sidecars too, as in `sha256:0123...`.
  digest: ""
  # When nodes pull the image. It holds for sidecars too.
  pullPolicy: IfNotPresent

# Pull secrets for the controller and the injector, as in `[{name: registry}]`. A sidecar uses its own pod's.
imagePullSecrets: []

# `debug`, `info`, `warning` or `error`. It holds for every process, sidecars included.
logLevel: info

# [Serve only this namespace](docs/install.md#one-namespace), with Roles in place of ClusterRoles. Empty means
# the whole cluster.
watchNamespace: ""

# The [hosts](docs/security.md#allowed-hosts) that backends and tools may name, as in
# `["*.{namespace}.svc", "api.example.com:443"]`. Empty means any.
allowedHosts: []

# The [namespaces](docs/teams.md#naming-the-owners) that may grant backends, reserve any URL and limit others'
# GPUs. If it is empty, any namespace may grant backends and reserve its own Services, and none may limit GPUs.
fleetOwners: []

networkPolicies:
  # Lets only routers reach the controller and the collector.
  enabled: false
  # Others who may reach them, such as Prometheus, written as NetworkPolicy peers.
  extraPeers: []

tls:
  # A `kubernetes.io/tls` Secret in the release's namespace, valid for the Services of the controller and the
  # collector. Both then serve [HTTPS](docs/security.md#tls), which the controllers also use among themselves.
  # It may be rotated.
  secret: ""
  # The certificate authority, in PEM, that sidecars and routers are to trust. Leave it empty if the system's
  # own will do.
  ca: ""

crds:
  # Installs and upgrades the CRDs with the chart. Uninstalling never removes them. If it is `false`, apply
  # `crds/` yourself before each install and upgrade.
  install: true

controller:
  # [One controller leads](docs/controller.md#several-controllers), and another takes over if it goes. A
  # PodDisruptionBudget lets one be evicted at a time.
  replicas: 2
  # Replaces controllers one at a time, which keeps a leader throughout. Leave it off for an
  # [upgrade](docs/install.md#upgrade-and-uninstall) from the first release, or back to it.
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
  # Annotations to add to its ServiceAccount.
  serviceAccountAnnotations: {}

prometheus:
  # The Prometheus from which backends' [load](docs/scaling.md) is read. Empty means that the controller reads
  # each backend's own `/metrics`.
  url: ""
  # A Secret in the release's namespace, with a bearer token under `token`. It may be rotated.
  tokenSecret: ""
  # A ConfigMap in the release's namespace, with a CA under `ca.crt`.
  caConfigMap: ""
  # The tenant to query, for Mimir, Cortex or Thanos.
  tenant: ""
  # The header that carries the tenant.
  tenantHeader: X-Scope-OrgID
  # Lets whoever may write a ModelBackend run PromQL of their own, and so read any series.
  allowQueries: false

metrics:
  # Whether the controller may fetch `/metrics` from the hosts that ModelBackends name.
  direct: true

scaling:
  # GPUs that all scaled backends may hold together. `null` means no limit.
  gpuBudget: null
  # The price of one GPU for an hour, in the unit of backends' `cost`. The [fleet plan](docs/fleet.md) uses it
  # to weigh hosted backends against replicas.
  gpuHourPrice: 2
  # [What may be scaled](docs/scaling.md#other-kinds-of-workload) besides Deployments and StatefulSets, as in
  # `[{apiGroup: leaderworkerset.x-k8s.io, resource: leaderworkersets}]`.
  otherKinds: []

monitoring:
  # Adds PodMonitors for the controller and every sidecar. It needs the Prometheus Operator's CRDs. See
  # [Monitoring](docs/monitoring.md).
  podMonitors: false
  # Adds a PrometheusRule with Shunter's alerts. It needs the Prometheus Operator's CRDs.
  alerts: false
  # Adds a ConfigMap with a dashboard, which Grafana's dashboard sidecar picks up.
  dashboard: false
  # Labels to add to those three, for the selectors of your Prometheus and Grafana.
  labels: {}

collector:
  # Runs the collector, which stores [trajectories](docs/trajectories.md) and serves the web page.
  enabled: true
  # More than one replica needs PostgreSQL, and gets a PodDisruptionBudget.
  replicas: 1
  # Runs are deleted this long after they arrive.
  retentionDays: 14
  # When stored runs take more than this, the largest namespaces lose their oldest runs. Keep it under half of
  # the volume.
  maxMegabytes: 4096
  # How many days of hourly [costs](docs/costs.md) are kept.
  costRetentionDays: 731
  # The currency of backends' prices, such as `USD`, which the page puts beside costs.
  currency: ""
  # Also lets in [whoever RBAC allows](docs/access.md#the-collector), which it asks with a SubjectAccessReview.
  accessReviews: false
  proxy:
    # A Secret in the release's namespace. An
    # [authenticating proxy](docs/access.md#behind-an-authenticating-proxy) sends its key `secret` in the header
    # `Shunter-Proxy-Secret`. This needs `accessReviews`.
    secretName: ""
    # The header in which that proxy names the user.
    userHeader: X-Forwarded-User
    # The header in which it lists the user's groups. Set it only if the proxy always replaces that header.
    # Empty means that no groups are believed.
    groupsHeader: ""
    # Text to put before the names of users and groups, so that they match your role bindings.
    prefix: ""
  postgresql:
    # A Secret in the release's namespace, with a `postgresql://` URL. Empty means SQLite.
    urlSecret: ""
    # The key under which that Secret holds the URL.
    urlKey: uri
  persistence:
    # Claims a volume for SQLite. If it is `false`, runs last only as long as the collector's pod.
    enabled: true
    # The size of that claim.
    size: 10Gi
    # The claim's StorageClass. Empty means the cluster's default. SQLite needs block storage, not NFS.
    storageClass: ""
    # Your own claim, in place of the chart's.
    existingClaim: ""
  # Lets the image's user write to the volume. `0` leaves it out, as OpenShift needs.
  fsGroup: 65532
  # For each replica.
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
    # `ClusterIP`, `NodePort` or `LoadBalancer`.
    type: ClusterIP
    # Annotations to add to its Service.
    annotations: {}

userRoles:
  # Adds Shunter to the [roles](docs/access.md#roles) `view`, `edit` and `admin`.
  enabled: true

attribution:
  # Each of these namespaces gets a CronJob that
  # [finds the step at fault](docs/attribution.md#attributing-every-failed-run) in its failed runs. They must
  # exist, and hold any `imagePullSecrets`.
  namespaces: []
  # When those CronJobs run.
  schedule: "*/15 * * * *"
  # The most model calls to spend on one run.
  maxCalls: 100
  # The most model calls that one job may make.
  totalCalls: 1000
  # A job stops after this long.
  maxSeconds: 600
  judge:
    # The model that reads failed runs: a ModelBackend that each of those namespaces has. Empty means that only
    # rules and replays are used.
    backend: ""
    # How many tokens the judge can read at once. A longer run is read in pieces.
    contextTokens: 8192
    # Whether the judge reads one step at a time.
    stepByStep: false
    # Whether three evaluators vote beside the judge.
    evaluators: true
  # For the job's own container. Its sidecar has `sidecar.resources`.
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

optimize:
  # Each of these namespaces gets a CronJob that runs `shunter optimize` and
  # [leaves a proposal](docs/install.md#optimising-on-a-schedule). They must exist, and hold any
  # `imagePullSecrets`.
  namespaces: []
  # When those CronJobs run.
  schedule: "0 3 * * 1"
  # The most that one job may spend on measuring, in the unit of your prices. It is required if any namespace is
  # listed.
  maxCost: null
  # The greatest share of a step's answers that may differ from its reference's.
  maxDisagreement: 0.05
  # The confidence with which that bound must be shown.
  confidence: 0.95
  # The share of runs that a proposal rolls out to.
  percent: 10
  # The most calls to measure for a step.
  samples: 600
  # How far back runs are read.
  since: 168h
  # If any backends are named, only these are tried. A backend behind a gateway must be named. So must a hosted
  # one, for calls that name no workflow.
  backends: []
  # The ModelBackend that compares prose. Empty means the one that a step has now.
  judge: ""
  # A job that takes longer is stopped, and proposes nothing.
  maxSeconds: 14400
  # For the job's own container, which holds the runs that it reads. Its sidecar has `sidecar.resources`.
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

injector:
  # Runs the webhook that adds sidecars. Without it, add them with `shunter inject`.
  enabled: true
  # A PodDisruptionBudget lets one be evicted at a time.
  replicas: 2
  # While no injector answers, `Fail` refuses labelled pods and `Ignore` admits them with no sidecar.
  failurePolicy: Fail
  # For each replica.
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
  # For each sidecar that the webhook adds.
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 512Mi}
  # Environment variables for sidecars and shared routers, such as those for
  # [tracing](docs/monitoring.md#tracing): `{OTEL_EXPORTER_OTLP_ENDPOINT: "http://otel.monitoring:4318"}`.
  env: {}

# [Shared routers](docs/install.md#a-shared-router), at most one for each namespace, as in
# `[{namespace: shop, keysSecret: router-keys}]`. With `gateway` in place of `keysSecret`, an entry is that
# namespace's gateway for other teams, as in
# `[{namespace: models, secrets: [model-keys], gateway: {modelServers: {matchLabels: {app: vllm}}}}]`.
routers: []
