# Generated from operator/shunter/spec/kinds by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modelgrants.shunter.dev
spec:
  group: shunter.dev
  scope: Namespaced
  names:
    kind: ModelGrant
    listKind: ModelGrantList
    plural: modelgrants
    singular: modelgrant
    shortNames:
    - mg
    categories:
    - shunter
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Backends
      type: string
      jsonPath: .spec.backends
    - name: Namespaces
      type: integer
      jsonPath: .status.namespaceCount
    - name: Workflows
      type: integer
      jsonPath: .status.workflows
    - name: Gateway
      type: string
      jsonPath: .spec.gateway.url
      priority: 1
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Lets other namespaces use ModelBackends of this one.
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
            description: Which backends, for whom, and within which limits.
            type: object
            required:
            - backends
            - to
            properties:
              backends:
                description: ModelBackends in this namespace. Others name them as `NAMESPACE/NAME`.
                type: array
                minItems: 1
                maxItems: 64
                x-kubernetes-list-type: set
                items:
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              to:
                description: Who may use them.
                type: object
                oneOf:
                - required:
                  - namespaces
                - required:
                  - namespaceSelector
                properties:
                  namespaces:
                    description: Namespaces, by name.
                    type: array
                    maxItems: 1024
                    x-kubernetes-list-type: set
                    items:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  namespaceSelector:
                    description: Namespaces, by their labels. `{}` is every namespace.
                    type: object
                    properties:
                      matchLabels:
                        description: Labels that the namespace must have, with these values.
                        type: object
                        maxProperties: 16
                        additionalProperties:
                          type: string
                          maxLength: 63
                      matchExpressions:
                        description: Tests that its labels must all pass.
                        type: array
                        maxItems: 16
                        items:
                          description: A test of one label.
                          type: object
                          required:
                          - key
                          - operator
                          x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                          properties:
                            key:
                              description: The label's name.
                              type: string
                              minLength: 1
                              maxLength: 317
                            operator:
                              description: How it is tested.
                              type: string
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            values:
                              description: For `In` and `NotIn`.
                              type: array
                              maxItems: 256
                              items:
                                type: string
                                maxLength: 63
              limits:
                description: 'What each namespace may take. Absent: no limit.'
                type: object
                default: {}
                properties:
                  maxPriority:
                    description: The highest `priority` of any of its workflows on these backends, and of all together.
                    type: integer
                    minimum: 1
                    maximum: 1000
                  tokensPerMinute:
                    description: Prompt and output tokens a minute, over all of these backends.
                    type: integer
                    minimum: 1
                    maximum: 1000000000000
                  spend:
                    description: Spending in a period, over all of these backends.
                    type: object
                    required:
                    - limit
                    properties:
                      limit:
                        description: The amount, at the backends' prices.
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                        maximum: 1000000000000
                      per:
                        description: The period, by the calendar in UTC. A week begins on Monday.
                        type: string
                        default: Month
                        enum:
                        - Hour
                        - Day
                        - Week
                        - Month
                  gpus:
                    description: GPUs that the namespace's own ModelBackends may take from the GPU budget, `minReplicas` included. It holds only if the chart's `fleetOwners` names this grant's namespace.
                    type: integer
                    minimum: 0
                    maximum: 1000000
              gateway:
                description: The way to the backends. One that needs a Secret is usable only through it.
                type: object
                required:
                - url
                properties:
                  url:
                    description: Its base URL, which teams' routers call in place of the backends'.
                    type: string
                    maxLength: 2048
                    pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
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
              namespaceCount:
                description: How many namespaces it covers.
                type: integer
                minimum: 0
              namespaces:
                description: The first 100 of them, by name.
                type: array
                maxItems: 100
                items:
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
              workflows:
                description: Workflows that name a backend under this grant.
                type: integer
                minimum: 0
              usage:
                description: 'For a grant with a quota: each namespace that has used it in this period.'
                type: array
                maxItems: 2048
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - namespace
                items:
                  description: One namespace's use of the grant. It is written every 30 seconds while it changes.
                  type: object
                  required:
                  - namespace
                  - since
                  - time
                  properties:
                    namespace:
                      description: Whose it is.
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    tokensLastMinute:
                      description: Tokens in the minute before `time`.
                      type: integer
                      default: 0
                      minimum: 0
                    spent:
                      description: What it has spent in this period.
                      type: number
                      default: 0
                      minimum: 0
                    since:
                      description: The start of the period.
                      type: string
                      maxLength: 32
                    reached:
                      description: The limit that is holding it back.
                      type: string
                      enum:
                      - Tokens
                      - Spend
                    time:
                      description: When this was counted.
                      type: string
                      format: date-time
                      maxLength: 32
                    routers:
                      description: The running totals of tokens and cost that are included, so that none is counted again.
                      type: object
                      maxProperties: 100
                      additionalProperties:
                        type: array
                        minItems: 2
                        maxItems: 2
                        items:
                          type: number
