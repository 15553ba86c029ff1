# Generated from charts/shunter by `make generate`. Do not edit. Apply crds/ with it.
apiVersion: v1
kind: Namespace
metadata:
  name: shunter-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shunter-controller
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: shunter
      app.kubernetes.io/instance: "shunter"
      app.kubernetes.io/component: controller
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shunter-injector
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: shunter
      app.kubernetes.io/instance: "shunter"
      app.kubernetes.io/component: injector
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shunter-collector
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shunter-controller
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shunter-injector
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
---
apiVersion: v1
kind: Secret
metadata:
  name: shunter-injector
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
type: Opaque
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shunter-collector
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: "10Gi"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-collector-reviews
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-controller
rules:
  - apiGroups: [shunter.dev]
    resources: [agentworkflows, modelbackends, modelgrants, profiles]
    verbs: [get, list, watch]
  - apiGroups: [shunter.dev]
    resources: [agentworkflows/status, modelbackends/status, modelgrants/status, profiles/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete] # delete: to restore an owner reference
  - apiGroups: [""]
    resources: [namespaces] # their labels, which grants select by
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods] # which are ready, unschedulable or still terminating
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers] # to leave their workloads alone
    verbs: [list]
  - apiGroups: [""]
    resources: [services] # with their endpoints, to find the pods behind a backend's URL
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-controller-reviews
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: injector
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-injector
rules:
  - apiGroups: [shunter.dev]
    resources: [agentworkflows, modelbackends]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: injector
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-injector-webhook
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [shunter-injector]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shunter-view
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: view
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [shunter.dev]
    resources: [agentworkflows, modelbackends, modelgrants, profiles]
    verbs: [get, list, watch]
  - apiGroups: [shunter.dev]
    resources: [runs, costs] # in the collector, with access reviews
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shunter-edit
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: edit
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [shunter.dev]
    resources: [agentworkflows, modelbackends, profiles]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [shunter.dev]
    resources: [runs]
    verbs: [update, delete]
  - apiGroups: [shunter.dev]
    resources: [runs/content] # prompts and answers, which are kept from viewers as Secrets are
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shunter-admin
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: admin
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [shunter.dev]
    resources: [modelgrants] # one lets other namespaces in, as a RoleBinding does
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-collector-reviews
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shunter-collector-reviews}
subjects:
  - kind: ServiceAccount
    name: shunter-collector
    namespace: "shunter-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shunter-controller}
subjects:
  - kind: ServiceAccount
    name: shunter-controller
    namespace: "shunter-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-controller-reviews
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shunter-controller-reviews}
subjects:
  - kind: ServiceAccount
    name: shunter-controller
    namespace: "shunter-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: injector
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-injector
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shunter-injector}
subjects:
  - kind: ServiceAccount
    name: shunter-injector
    namespace: "shunter-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: injector
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-injector-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shunter-injector-webhook}
subjects:
  - kind: ServiceAccount
    name: shunter-injector
    namespace: "shunter-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-controller-lease
  namespace: shunter-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create] # which cannot be limited to one name
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [shunter-controller]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: injector
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-injector-certificate
  namespace: shunter-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [shunter-injector]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-controller-lease
  namespace: shunter-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shunter-controller-lease}
subjects:
  - kind: ServiceAccount
    name: shunter-controller
    namespace: "shunter-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: injector
    app.kubernetes.io/instance: shunter
    app.kubernetes.io/name: shunter
    app.kubernetes.io/version: 0.1.0
  name: shunter-injector-certificate
  namespace: shunter-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shunter-injector-certificate}
subjects:
  - kind: ServiceAccount
    name: shunter-injector
    namespace: "shunter-system"
---
apiVersion: v1
kind: Service
metadata:
  name: shunter-collector
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: collector
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: shunter-controller
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
spec:
  selector:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: controller
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: shunter-injector
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
spec:
  selector:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: injector
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shunter-collector
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
spec:
  replicas: 1
  # While no collector answers, routers keep trajectories in their spools.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: shunter
      app.kubernetes.io/instance: "shunter"
      app.kubernetes.io/component: collector
  template:
    metadata:
      labels:
        app.kubernetes.io/component: collector
        app.kubernetes.io/instance: shunter
        app.kubernetes.io/name: shunter
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: shunter-collector
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        fsGroup: 65532
      volumes:
        - {"name":"data","persistentVolumeClaim":{"claimName":"shunter-collector"}}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
      topologySpreadConstraints:
        - {"labelSelector":{"matchLabels":{"app.kubernetes.io/component":"collector","app.kubernetes.io/instance":"shunter","app.kubernetes.io/name":"shunter"}},"maxSkew":1,"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway"}
      containers:
        - args:
            - collector
            - --port=8080
            - --database=/var/lib/shunter/runs.sqlite
            - --retention-days=14
            - --max-megabytes=4096
            - --cost-retention-days=731
          ports:
            - {name: http, containerPort: 8080}
          name: collector
          image: "shunter:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - {name: SHUNTER_LOG_LEVEL, value: info}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /var/lib/shunter}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 192Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shunter-controller
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
spec:
  replicas: 2
  strategy:
    type: Recreate # the first release's controller takes no Lease, so it must be gone before another starts
  selector:
    matchLabels:
      app.kubernetes.io/name: shunter
      app.kubernetes.io/instance: "shunter"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: shunter
        app.kubernetes.io/name: shunter
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: shunter-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
      topologySpreadConstraints:
        - {"labelSelector":{"matchLabels":{"app.kubernetes.io/component":"controller","app.kubernetes.io/instance":"shunter","app.kubernetes.io/name":"shunter"}},"maxSkew":1,"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway"}
      containers:
        - args:
            - controller
            - --port=8080
            - --lease=shunter-system/shunter-controller
            - --gpu-hour-price=2
          ports:
            - {name: http, containerPort: 8080}
          name: controller
          image: "shunter:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - {name: SHUNTER_LOG_LEVEL, value: info}
            - {"name":"SHUNTER_OWN_ADDRESS","valueFrom":{"fieldRef":{"fieldPath":"status.podIP"}}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 512Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shunter-injector
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
  namespace: "shunter-system"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: shunter
      app.kubernetes.io/instance: "shunter"
      app.kubernetes.io/component: injector
  template:
    metadata:
      labels:
        app.kubernetes.io/component: injector
        app.kubernetes.io/instance: shunter
        app.kubernetes.io/name: shunter
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: shunter-injector
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
      topologySpreadConstraints:
        - {"labelSelector":{"matchLabels":{"app.kubernetes.io/component":"injector","app.kubernetes.io/instance":"shunter","app.kubernetes.io/name":"shunter"}},"maxSkew":1,"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway"}
      containers:
        - args:
            - injector
            - --name=shunter-injector
            - --namespace=shunter-system
            - --image-pull-policy=IfNotPresent
            - --controller-url=http://shunter-controller.shunter-system.svc:8080
            - --collector-url=http://shunter-collector.shunter-system.svc:8080
            - "--resources={\"limits\":{\"memory\":\"512Mi\"},\"requests\":{\"cpu\":\"50m\",\"memory\":\"96Mi\"}}"
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: http, containerPort: 8080}
          # Keep answering until the API server has seen this pod leave the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          name: injector
          image: "shunter:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - {name: SHUNTER_LOG_LEVEL, value: info}
            - {"name":"SHUNTER_SIDECAR_IMAGE","value":"shunter:0.1.0"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 128Mi
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: shunter-injector
  labels:
    app.kubernetes.io/name: shunter
    app.kubernetes.io/instance: "shunter"
    app.kubernetes.io/component: injector
    app.kubernetes.io/version: "0.1.0"
webhooks:
  - name: inject.shunter.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 10
    failurePolicy: Fail
    clientConfig:
      service:
        name: shunter-injector
        namespace: "shunter-system"
        path: /inject
        port: 443
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    objectSelector:
      matchLabels:
        shunter.dev/inject: "true"
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","shunter-system"]
