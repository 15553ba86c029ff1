# Generated from operator/shunter/spec/kinds by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modelbackends.shunter.dev
spec:
  group: shunter.dev
  scope: Namespaced
  names:
    kind: ModelBackend
    listKind: ModelBackendList
    plural: modelbackends
    singular: modelbackend
    shortNames:
    - mb
    categories:
    - shunter
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Model
      type: string
      jsonPath: .spec.model
    - name: URL
      type: string
      jsonPath: .spec.url
      priority: 1
    - name: Running
      type: integer
      jsonPath: .status.load.running
    - name: Waiting
      type: integer
      jsonPath: .status.load.waiting
    - name: Demand
      type: integer
      jsonPath: .status.load.demand
      priority: 1
    - name: Source
      type: string
      jsonPath: .status.load.source
      priority: 1
    - name: Replicas
      type: integer
      jsonPath: .status.replicas
    - name: Recommended
      type: integer
      jsonPath: .status.recommendedReplicas
      priority: 1
    - name: Spec
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Available
      type: string
      jsonPath: .status.conditions[?(@.type=="Available")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Available")].reason
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: 'A model that workflows may use: those of its namespace, and of any that a ModelGrant names.'
        type: object
        required:
        - spec
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of the object.
            type: string
          metadata:
            type: object
          spec:
            description: One model on one OpenAI-compatible server or gateway.
            type: object
            required:
            - url
            - model
            x-kubernetes-validations:
            - rule: "!has(self.headers) || self.headers.all(name, name.matches('^[A-Za-z0-9_-]+$'))"
              message: 'the keys of headers must be header names: letters, digits, _ and -'
            properties:
              url:
                description: Base URL of the OpenAI-compatible API, usually ending in `/v1`.
                type: string
                maxLength: 2048
                pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
              model:
                description: The model's name on that server.
                type: string
                minLength: 1
                maxLength: 512
              revision:
                description: Change it when the weights change under the same name. Profiles then give the model as `MODEL@REVISION`, and rows for another are stale.
                type: string
                maxLength: 64
                pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
              maxProfileAge:
                description: Profile rows for it are stale once `measuredAt` is this old, or if they have none.
                type: string
                maxLength: 20
                pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
              exclusive:
                description: Refuses other namespaces' ModelBackends for this host, which must be a Service of this namespace unless the chart's `fleetOwners` names the namespace.
                type: boolean
              engine:
                description: The server's software, which decides the names of its metrics.
                type: string
                default: vllm
                enum:
                - vllm
                - sglang
                - llamacpp
                - other
              apiKeySecretRef:
                description: API key, sent as a bearer token.
                type: object
                required:
                - name
                - key
                properties:
                  name:
                    description: Name of the Secret.
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  key:
                    description: Key within the Secret.
                    type: string
                    maxLength: 253
                    pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
              headers:
                description: Headers to send with every call.
                type: object
                maxProperties: 16
                additionalProperties:
                  type: string
                  maxLength: 2048
                  pattern: ^[ -~]*$
              secretHeaders:
                description: Headers whose values come from Secrets, such as `api-key`.
                type: array
                maxItems: 16
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                items:
                  description: A header whose value comes from a Secret.
                  type: object
                  required:
                  - name
                  - secretKeyRef
                  properties:
                    name:
                      description: Name of the header.
                      type: string
                      maxLength: 256
                      pattern: ^[A-Za-z0-9_-]+$
                    prefix:
                      description: Text before the value, such as `"Bearer "`.
                      type: string
                      default: ''
                      maxLength: 64
                      pattern: ^[ -~]*$
                    secretKeyRef:
                      description: Where the value is.
                      type: object
                      required:
                      - name
                      - key
                      properties:
                        name:
                          description: Name of the Secret.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        key:
                          description: Key within the Secret.
                          type: string
                          maxLength: 253
                          pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
              query:
                description: Parameters to add to the URL of every call, such as `api-version`.
                type: object
                maxProperties: 16
                additionalProperties:
                  type: string
                  maxLength: 256
              extraBody:
                description: Fields to add to every request that lacks them, such as `chat_template_kwargs`. Not `model`, `messages` or `stream`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              tls:
                description: How to trust the server.
                type: object
                properties:
                  caSecretRef:
                    description: Certificates in PEM form, trusted for this server in place of the system's.
                    type: object
                    required:
                    - name
                    - key
                    properties:
                      name:
                        description: Name of the Secret.
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      key:
                        description: Key within the Secret.
                        type: string
                        maxLength: 253
                        pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
              reasoning:
                description: "How reasoning stands in a reply's text. `Tagged`: first, between `<think>` and `</think>`. `Open`: the reply begins inside the tag. `None`: all of the text is the answer."
                type: string
                enum:
                - Tagged
                - Open
                - None
              contextTokens:
                description: Context length. Steps that are expected to need more are planned elsewhere.
                type: integer
                minimum: 1
                maximum: 100000000
              capabilities:
                description: What the server can do with this model.
                type: object
                default: {}
                properties:
                  structuredOutput:
                    description: Whether it honours `response_format`, which steps with an `outputSchema` need.
                    type: boolean
                    default: true
                  tools:
                    description: Whether it can call tools, which steps with `llm.tools` need.
                    type: boolean
                    default: true
                  vision:
                    description: Whether it can read images, which calls that hold one need.
                    type: boolean
                  responses:
                    description: Whether it serves `/responses`. A router also finds out by trying.
                    type: boolean
                  messages:
                    description: Whether it serves `/messages`. A router also finds out by trying.
                    type: boolean
              concurrencyPerReplica:
                description: 'Requests that one replica serves at once before others queue. Absent: learnt from its metrics when it first queues.'
                type: integer
                minimum: 1
                maximum: 100000
              timeouts:
                description: Silences after which the server is taken to be frozen.
                type: object
                default: {}
                properties:
                  firstToken:
                    description: From sending a call to its first token, queueing included.
                    type: string
                    default: 60s
                    maxLength: 20
                    pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                  idle:
                    description: Between one token and the next.
                    type: string
                    default: 30s
                    maxLength: 20
                    pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
              cost:
                description: Prices, in any currency that all backends share.
                type: object
                default: {}
                properties:
                  inputPerMillionTokens:
                    description: Price of a million prompt tokens.
                    type: number
                    default: 0
                    minimum: 0
                    maximum: 1000000
                  outputPerMillionTokens:
                    description: Price of a million output tokens.
                    type: number
                    default: 0
                    minimum: 0
                    maximum: 1000000
                  cachedInputPerMillionTokens:
                    description: 'Price of a million prompt tokens that the server had cached. Absent: as any other.'
                    type: number
                    minimum: 0
                    maximum: 1000000
              metrics:
                description: Where the server's load is read.
                type: object
                default: {}
                x-kubernetes-validations:
                - rule: "!has(self.selector) || self.selector.all(name, name.matches('^_?[A-Za-z][A-Za-z0-9_]*$'))"
                  message: the keys of selector must be Prometheus label names
                properties:
                  source:
                    description: "`Direct` reads the server's `/metrics`. `Auto` is `Prometheus` if Shunter has been given one, else `Direct`."
                    type: string
                    default: Auto
                    enum:
                    - Auto
                    - Prometheus
                    - Direct
                    - None
                  selector:
                    description: Labels, with exact values, that the server's series have in Prometheus.
                    type: object
                    maxProperties: 16
                    additionalProperties:
                      type: string
                      maxLength: 256
                  queries:
                    description: PromQL for each signal. The chart must set `prometheus.allowQueries`.
                    type: object
                    default: {}
                    properties:
                      running:
                        description: Requests being served.
                        type: string
                        minLength: 1
                        maxLength: 2048
                      waiting:
                        description: Requests in the queue.
                        type: string
                        minLength: 1
                        maxLength: 2048
                      kvCache:
                        description: Share of the KV cache in use, from 0 to 1.
                        type: string
                        minLength: 1
                        maxLength: 2048
                      firstTokenSeconds:
                        description: Mean time to the first token.
                        type: string
                        minLength: 1
                        maxLength: 2048
                      serviceSeconds:
                        description: Mean time of a request, without queueing.
                        type: string
                        minLength: 1
                        maxLength: 2048
              scaling:
                description: 'How to scale the server. Absent: it is never scaled.'
                type: object
                required:
                - targetRef
                - maxReplicas
                x-kubernetes-validations:
                - rule: self.minReplicas <= self.maxReplicas
                  message: minReplicas must not exceed maxReplicas
                - rule: duration(self.scaleUpWindow) <= duration('1h')
                  message: scaleUpWindow must not exceed 1h
                properties:
                  targetRef:
                    description: The workload to scale.
                    type: object
                    required:
                    - name
                    x-kubernetes-validations:
                    - rule: has(self.apiVersion) || self.kind in ['Deployment', 'StatefulSet']
                      message: a kind other than Deployment or StatefulSet needs apiVersion
                    properties:
                      apiVersion:
                        description: 'As in `leaderworkerset.x-k8s.io/v1`. Absent: `apps/v1`.'
                        type: string
                        maxLength: 317
                        pattern: ^[a-z0-9][a-z0-9.-]*/[a-z0-9]+$
                      kind:
                        description: 'Kind of the workload: any that has `/scale`.'
                        type: string
                        default: Deployment
                        minLength: 1
                        maxLength: 63
                      name:
                        description: Name of the workload.
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  mode:
                    description: '`Manage` writes the replica count; `Recommend` only reports it.'
                    type: string
                    default: Manage
                    enum:
                    - Manage
                    - Recommend
                  minReplicas:
                    description: Fewest replicas.
                    type: integer
                    default: 1
                    minimum: 0
                    maximum: 10000
                  maxReplicas:
                    description: Most replicas.
                    type: integer
                    minimum: 1
                    maximum: 10000
                  gpusPerReplica:
                    description: "GPUs that one replica takes from the budget. Absent: the sum of the `*/gpu` limits in the workload's pod template."
                    type: integer
                    minimum: 0
                    maximum: 1024
                  targetUtilization:
                    description: The share of each replica's concurrency that demand should fill.
                    type: number
                    default: 0.8
                    minimum: 0.05
                    maximum: 1
                  scaleUpWindow:
                    description: Demand is averaged over this time. Set it near a replica's start time, since a shorter burst is over before its replicas are ready.
                    type: string
                    default: 3m
                    maxLength: 20
                    pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                  scaleDownWindow:
                    description: Replicas are kept for the highest demand within this time.
                    type: string
                    default: 5m
                    maxLength: 20
                    pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
              suspend:
                description: Stops the controller from scaling it. It still serves calls.
                type: boolean
                default: false
          status:
            description: What the controller last observed.
            type: object
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                description: The generation that the controller last acted on; -1 until it has.
                type: integer
                default: -1
                minimum: -1
              conditions:
                description: The object's conditions, in the form that `kubectl wait` and kstatus read.
                type: array
                maxItems: 16
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  description: One aspect of an object's state, in the standard Kubernetes shape.
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  properties:
                    type:
                      description: '`Ready`; `Stalled` or `Reconciling`, only while true; or one that a reason below names.'
                      type: string
                      maxLength: 316
                    status:
                      description: Whether the condition holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                      maxLength: 1024
                    message:
                      description: The cause, for people.
                      type: string
                      maxLength: 32768
                    observedGeneration:
                      description: The generation that this describes.
                      type: integer
                      default: 0
                      minimum: 0
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                      format: date-time
                      maxLength: 64
              load:
                description: The server's load, coarsely.
                type: object
                required:
                - source
                properties:
                  source:
                    description: Where load is read.
                    type: string
                    enum:
                    - Prometheus
                    - Direct
                    - None
                  running:
                    description: Requests being served. Absent while unknown.
                    type: integer
                    minimum: 0
                  waiting:
                    description: Requests in the queue. Absent while unknown.
                    type: integer
                    minimum: 0
                  demand:
                    description: Requests that it would be serving if none waited or were sent elsewhere.
                    type: integer
                    default: 0
                    minimum: 0
              replicas:
                description: The replica count that the workload has been set.
                type: integer
                minimum: 0
              readyReplicas:
                description: Replicas that are ready.
                type: integer
                minimum: 0
              recommendedReplicas:
                description: The count that demand calls for, within the bounds and the GPU budget.
                type: integer
                minimum: 0
