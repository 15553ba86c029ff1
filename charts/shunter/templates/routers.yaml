{{- /* Shared routers. Each lives in the namespace that it serves, and its token shows it only that one. */ -}}
{{- range $router := .Values.routers }}
{{- $workflows := $router.workflows | default list }}
{{- $replicas := $router.replicas | default 2 }}
{{- $drain := int ($router.drainSeconds | default 120) }}
{{- if and $.Values.watchNamespace (ne $router.namespace $.Values.watchNamespace) }}
{{- fail (printf "routers: %s is not the watchNamespace, so its router would get no plans" $router.namespace) }}
{{- end }}
{{- if and $router.record (not (include "shunter.collectorUrl" $)) }}
{{- fail (printf "routers: the router of %s has record, which needs collector.enabled" $router.namespace) }}
{{- end }}
{{- $gateway := hasKey $router "gateway" }}
{{- if and $gateway $.Values.watchNamespace }}
{{- fail "routers: a gateway serves other namespaces, so it cannot be used with watchNamespace" }}
{{- end }}
{{- $bundles := list }}
{{- range $workflows }}
{{- $name := printf "shunter-plan-%s" . }}
{{- $items := list (dict "key" "bundle.json" "path" (printf "%s.json" $name)) }}
{{- $bundles = append $bundles (dict "configMap" (dict "name" $name "optional" true "items" $items)) }}
{{- end }}
{{- $this := dict "root" $ "component" (ternary "gateway" "router" $gateway) "namespace" $router.namespace "values" $router }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
spec:
  {{- if not $router.autoscaling }}
  replicas: {{ $replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "shunter.selectorLabels" $this | nindent 6 }}
  template:
    metadata:
      {{- include "shunter.podMetadata" $this | nindent 6 }}
    spec:
      serviceAccountName: {{ include "shunter.name" $this }}
      enableServiceLinks: false
      # It takes calls for 5 s more, lets them finish, and then sends its trajectories.
      terminationGracePeriodSeconds: {{ add $drain 35 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $router $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- include "shunter.spread" $this | nindent 6 }}
      volumes:
        {{- with $router.keysSecret }}
        - {name: keys, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $router.gateways }}
        - name: gateways
          projected:
            sources:
              {{- range . }}
              - serviceAccountToken: {audience: shunter-gateway/{{ . }}, expirationSeconds: 3600, path: {{ quote . }}}
              {{- end }}
        {{- end }}
        {{- with $router.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        - {name: state, emptyDir: {sizeLimit: 256Mi}}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {audience: shunter, expirationSeconds: 3600, path: token}
        {{- if $bundles }}
        - {name: bundles, projected: {sources: {{ toJson $bundles }}}}
        {{- end }}
        {{- range $at, $name := $router.secrets }}
        - {name: secret-{{ $at }}, secret: {secretName: {{ quote $name }}, optional: true}}
        {{- end }}
      containers:
        - name: router
          image: {{ include "shunter.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - router
            {{- if $gateway }}
            - --gateway={{ $router.namespace }}
            {{- else }}
            - --keys=/var/run/shunter/keys
            - --peer={{ include "shunter.name" $this }}-peers.{{ $router.namespace }}.svc:8701
            {{- end }}
            {{- if $router.tlsSecret }}
            - --tls=/var/run/shunter/tls
            {{- end }}
            - --drain-seconds={{ $drain }}
            - --controller-url={{ include "shunter.controllerUrl" $ }}
            {{- with include "shunter.collectorUrl" $ }}
            - --collector={{ . }}
            {{- end }}
            {{- with $workflows }}
            - --workflows={{ join "," . }}
            {{- end }}
            {{- with $router.record }}
            - --record={{ .mode }}
            {{- with .sample }}
            - --record-sample={{ . }}
            {{- end }}
            {{- with .retention }}
            - --record-retention={{ . }}
            {{- end }}
            {{- with .maxBytes }}
            - --record-max-bytes={{ int . }}
            {{- end }}
            {{- /* The kubelet expands $(NAME) in an argument, and reads $$ as $. */}}
            {{- range .redactPatterns }}
            - {{ printf "--record-redact=%s" . | replace "$" "$$" | toJson }}
            {{- end }}
            {{- end }}
          env:
            - {name: SHUNTER_LOG_LEVEL, value: {{ $.Values.logLevel }}}
            {{- with include "shunter.ca" $ }}
            - {name: SHUNTER_CA, value: {{ toJson . }}}
            {{- end }}
            {{- range $name, $value := $.Values.sidecar.env }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8700}
            - {name: shunter-metrics, containerPort: 8701}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- if $router.keysSecret }}
            - {name: keys, mountPath: /var/run/shunter/keys, readOnly: true}
            {{- end }}
            {{- if $router.gateways }}
            - {name: gateways, mountPath: /var/run/shunter/secrets/shunter-gateway-tokens, readOnly: true}
            {{- end }}
            {{- if $router.tlsSecret }}
            - {name: tls, mountPath: /var/run/shunter/tls, readOnly: true}
            {{- end }}
            - {name: state, mountPath: /var/run/shunter/state}
            - {name: token, mountPath: /var/run/shunter/token, readOnly: true}
            {{- if $bundles }}
            - {name: bundles, mountPath: /var/run/shunter/bundles, readOnly: true}
            {{- end }}
            {{- range $at, $name := $router.secrets }}
            - {name: secret-{{ $at }}, mountPath: /var/run/shunter/secrets/{{ $name }}, readOnly: true}
            {{- end }}
          # With no readiness probe, one lost workflow cannot take every replica out of service.
          startupProbe:
            httpGet: {path: /readyz, port: shunter-metrics}
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: shunter-metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ $router.resources | default $.Values.sidecar.resources | toJson }}
---
apiVersion: v1
kind: Service
{{ include "shunter.serviceHead" $this }}
  {{- if not $gateway }}
  # A tool loop that names no run is known only to the replica that saw it begin.
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 900}}
  {{- end }}
  selector:
    {{- include "shunter.selectorLabels" $this | nindent 4 }}
  ports:
    - {name: http, port: 8700, targetPort: http}
{{- if not $gateway }}
---
# Replicas find each other by this name, to share runs' deadlines and spend. A draining one still takes part.
apiVersion: v1
kind: Service
metadata:
  {{- set (include "shunter.metadata" $this | fromYaml) "name" (printf "%s-peers" (include "shunter.name" $this)) | toYaml | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "shunter.selectorLabels" $this | nindent 4 }}
  ports:
    - {name: http-peers, port: 8701, targetPort: shunter-metrics}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
automountServiceAccountToken: {{ $gateway }}
---
{{ include "shunter.disruptionBudget" $this }}
{{- with $router.autoscaling }}
{{- if gt (int $replicas) (int .maxReplicas) }}
{{- fail (printf "routers: the router of %s has more replicas than autoscaling.maxReplicas" $router.namespace) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "shunter.name" $this }}}
  minReplicas: {{ $replicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    # A router is one event loop, so what counts is its share of one core, and not of its request.
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: {{ .targetCpu | default "600m" | quote }}}
{{- end }}
{{- end }}
