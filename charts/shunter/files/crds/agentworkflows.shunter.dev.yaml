# Generated from operator/shunter/spec/kinds by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentworkflows.shunter.dev
spec:
  group: shunter.dev
  scope: Namespaced
  names:
    kind: AgentWorkflow
    listKind: AgentWorkflowList
    plural: agentworkflows
    singular: agentworkflow
    shortNames:
    - awf
    categories:
    - shunter
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Quality
      type: number
      jsonPath: .status.plan.quality
    - name: Latency
      type: number
      jsonPath: .status.plan.latencySeconds
    - name: Cost
      type: number
      jsonPath: .status.plan.cost
    - name: Tier
      type: string
      jsonPath: .status.tier
    - name: Revision
      type: string
      jsonPath: .status.plan.revision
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
        description: A graph of model calls, tool calls and values, of which a request runs only what it needs.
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
            description: Steps, the outputs made from them, and what plans should aim for.
            type: object
            required:
            - steps
            x-kubernetes-validations:
            - rule: (has(self.outputs) && size(self.outputs) > 0) || self.steps.exists(s, has(s.llm) && !has(s.llm.prompt) && !has(s.llm.messages))
              message: outputs are required, unless the application makes some step's call itself
            properties:
              backends:
                description: The ModelBackends that steps may use, a granted one as `NAMESPACE/NAME`. The first is the default.
                type: array
                maxItems: 64
                x-kubernetes-list-type: set
                items:
                  type: string
                  maxLength: 317
                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              objective:
                description: What plans optimise, and their limits.
                type: object
                default: {}
                x-kubernetes-validations:
                - rule: "!has(self.whenUnverified) || self.whenUnverified == 'Serve' || has(self.minQuality)"
                  message: 'whenUnverified: Refuse needs a minQuality'
                properties:
                  optimize:
                    description: What to optimise within the limits. Ties go to the cheaper plan.
                    type: string
                    default: Quality
                    enum:
                    - Quality
                    - Cost
                    - Latency
                  deadline:
                    description: Limit on a plan's predicted latency. A run that passes it is cancelled.
                    type: string
                    maxLength: 20
                    pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                  maxCost:
                    description: Limit on a plan's expected cost per run. A run may spend more; see `spendLimit`.
                    type: number
                    minimum: 0
                    maximum: 1000000000
                  spendLimit:
                    description: Once a run has spent this much, no further call to a model starts.
                    type: number
                    minimum: 0
                    maximum: 1000000000
                  minQuality:
                    description: Floor under a plan's predicted quality.
                    type: number
                    minimum: 0
                    maximum: 1
                  maxQualityLoss:
                    description: "How far below its best plan's quality it may be served on average, to save GPUs: 0.02 is two points. Absent: its backends are scaled for its best plan."
                    type: number
                    minimum: 0
                    maximum: 1
                  whenUnverified:
                    description: What becomes of runs while a step has no current figures to hold `minQuality` against.
                    type: string
                    enum:
                    - Serve
                    - Refuse
              priority:
                description: Workflows share a busy backend in proportion to it, and a higher one is degraded later.
                type: integer
                default: 10
                minimum: 1
                maximum: 1000
              rollout:
                description: How far the plan applies to the application's own calls.
                type: object
                default: {}
                properties:
                  mode:
                    description: '`Shadow` only notes what the plan would choose. `Bypass` does not even do that.'
                    type: string
                    default: Planned
                    enum:
                    - Planned
                    - Shadow
                    - Bypass
                  percent:
                    description: 'With `Planned`: the share of runs. The rest are in shadow.'
                    type: number
                    default: 100
                    minimum: 0
                    maximum: 100
              audit:
                description: How steps' promises are checked on live calls.
                type: object
                properties:
                  percent:
                    description: The share of planned calls. At most one of a run is taken for a step.
                    type: number
                    default: 5
                    minimum: 0
                    maximum: 100
                  maxCostPerHour:
                    description: What each router may spend on this workflow's audits.
                    type: number
                    minimum: 0
                    maximum: 1000000000
              capture:
                description: What is kept of the content of its runs.
                type: object
                default: {}
                properties:
                  content:
                    description: 'Whether they are kept. Absent: not in a cluster, but by `shunter serve`.'
                    type: boolean
                  redactPatterns:
                    description: RE2 expressions. The router replaces what they match before anything is stored.
                    type: array
                    maxItems: 64
                    items:
                      type: string
                      minLength: 1
                      maxLength: 1024
                  redactInputs:
                    description: Inputs whose values are replaced, wherever they appear unchanged.
                    type: array
                    maxItems: 256
                    x-kubernetes-list-type: set
                    items:
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                  maxBytes:
                    description: A longer prompt, call or output is cut to this size.
                    type: integer
                    default: 65536
                    minimum: 64
                    maximum: 1048576
                  retention:
                    description: Deletes this workflow's runs sooner than the collector's own retention would.
                    type: string
                    maxLength: 20
                    pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
              durable:
                description: Stores each run as it goes, with its content, so that it outlives its router, can run in the background and can wait for approval. It needs a collector.
                type: boolean
              conversation:
                description: Values that carry over between runs.
                type: object
                required:
                - values
                properties:
                  values:
                    description: Each is the name of an input and of an output. One run's output is the next run's input.
                    type: array
                    minItems: 1
                    maxItems: 64
                    x-kubernetes-list-type: set
                    items:
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                  maxBytes:
                    description: The most that they may take together, as JSON. A run that would pass it fails.
                    type: integer
                    default: 65536
                    minimum: 64
                    maximum: 1048576
                  expiry:
                    description: They are deleted this long after the last run.
                    type: string
                    default: 24h
                    maxLength: 20
                    pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
              suspend:
                description: Stops the controller from planning it. The last plan serves on, and edits wait.
                type: boolean
                default: false
              pinnedRevision:
                description: Serves this plan, from `status.plan` or `status.history`. Edits wait while it is set.
                type: string
                maxLength: 16
                pattern: ^[0-9a-f]{16}$
              inputs:
                description: If any are declared, templates and callers may use only these.
                type: array
                maxItems: 256
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                items:
                  description: A value that callers supply.
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: An identifier, so that expressions can say `inputs.NAME`.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    description:
                      description: What it is, for readers.
                      type: string
                      maxLength: 1024
                    schema:
                      description: JSON Schema that it must meet.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    default:
                      description: Used when the caller gives none.
                      x-kubernetes-preserve-unknown-fields: true
              detectLanguageFrom:
                description: Inputs whose text gives the language of a request that declares none. The detector adds about 100 MB to each router.
                type: array
                maxItems: 16
                x-kubernetes-list-type: set
                items:
                  type: string
                  maxLength: 63
                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
              steps:
                description: The steps, in any order. What each reads decides when it runs.
                type: array
                minItems: 1
                maxItems: 5000
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                items:
                  description: One unit of work.
                  type: object
                  required:
                  - name
                  oneOf:
                  - required:
                    - llm
                  - required:
                    - http
                  - required:
                    - mcp
                  - required:
                    - value
                  - required:
                    - workflow
                  - required:
                    - oneOf
                  - required:
                    - approval
                  x-kubernetes-validations:
                  - rule: '!has(self.probability) || has(self.when)'
                    message: probability is the chance that when holds, so it needs when
                  properties:
                    name:
                      description: An identifier, so that expressions can say `steps.NAME.output`.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    agent:
                      description: 'The agent that answers for the step. Absent: its name.'
                      type: string
                      minLength: 1
                      maxLength: 63
                    when:
                      description: Expression. If it is false, the step is skipped.
                      type: string
                      minLength: 1
                      maxLength: 8192
                    probability:
                      description: 'Chance that `when` holds, which weights planned cost and quality. Absent: 1.'
                      type: number
                      minimum: 0
                      maximum: 1
                    after:
                      description: Steps that must end first although this one does not read them.
                      type: array
                      maxItems: 256
                      x-kubernetes-list-type: set
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    impact:
                      description: 'Chance that an error here spoils an output. Absent: judged from the graph.'
                      type: number
                      minimum: 0
                      maximum: 1
                    llm:
                      description: Calls a model. The output is its text.
                      type: object
                      properties:
                        skill:
                          description: The kind of work, which selects figures from Profiles.
                          type: string
                          default: general
                          maxLength: 63
                          pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                        language:
                          description: "The language that the step works in, whatever the request's. Absent: the request's."
                          type: string
                          maxLength: 35
                          pattern: ^[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8})*$
                        prompt:
                          description: Template of the last user message. With neither this nor `messages`, the application makes this call itself.
                          type: string
                          minLength: 1
                          maxLength: 262144
                        messages:
                          description: The conversation, sent after `system` and before `prompt`.
                          type: array
                          minItems: 1
                          maxItems: 256
                          items:
                            description: One message, or all those of a history.
                            type: object
                            oneOf:
                            - required:
                              - user
                            - required:
                              - assistant
                            - required:
                              - history
                            properties:
                              user:
                                description: Template of a user message.
                                type: string
                                minLength: 1
                                maxLength: 262144
                              assistant:
                                description: Template of an assistant message.
                                type: string
                                minLength: 1
                                maxLength: 262144
                              history:
                                description: Expression that gives a list of chat messages, each with `role` and `content`.
                                type: string
                                minLength: 1
                                maxLength: 8192
                              images:
                                description: "With `user`: expression that gives an image's URL or `data:` URL, or a list."
                                type: string
                                minLength: 1
                                maxLength: 8192
                              otherRoles:
                                description: 'With `history`: what becomes of system messages, tool calls and their results, which are never sent. Absent: `Refuse`, which fails the step.'
                                type: string
                                enum:
                                - Refuse
                                - Omit
                        match:
                          description: Claims an application's calls that carry no tag. Only for a step with no `prompt` or `messages`.
                          type: object
                          properties:
                            model:
                              description: The model that the call names.
                              type: string
                              minLength: 1
                              maxLength: 512
                            system:
                              description: Text that the system prompt has, whatever its white space. `{{ anything }}` stands for a part that varies, such as a date.
                              type: string
                              minLength: 1
                              maxLength: 16384
                            user:
                              description: Text that the first user message has, written as for `system`.
                              type: string
                              minLength: 1
                              maxLength: 16384
                            tools:
                              description: Tools that the call offers, perhaps among others.
                              type: array
                              maxItems: 128
                              x-kubernetes-list-type: set
                              items:
                                type: string
                                minLength: 1
                                maxLength: 256
                            responseSchema:
                              description: The name or the title of the schema that it asks for.
                              type: string
                              minLength: 1
                              maxLength: 256
                            responseFields:
                              description: Properties that this schema has.
                              type: array
                              maxItems: 128
                              x-kubernetes-list-type: set
                              items:
                                type: string
                                minLength: 1
                                maxLength: 256
                            unless:
                              description: Rules out a call for which any one of these holds, such as one that adds a sentence or a tool to this step's.
                              type: array
                              maxItems: 8
                              items:
                                description: What a call may show. All that is set must hold.
                                type: object
                                properties:
                                  model:
                                    description: The model that the call names.
                                    type: string
                                    minLength: 1
                                    maxLength: 512
                                  system:
                                    description: Text that the system prompt has, whatever its white space. `{{ anything }}` stands for a part that varies, such as a date.
                                    type: string
                                    minLength: 1
                                    maxLength: 16384
                                  user:
                                    description: Text that the first user message has, written as for `system`.
                                    type: string
                                    minLength: 1
                                    maxLength: 16384
                                  tools:
                                    description: Tools that the call offers, perhaps among others.
                                    type: array
                                    maxItems: 128
                                    x-kubernetes-list-type: set
                                    items:
                                      type: string
                                      minLength: 1
                                      maxLength: 256
                                  responseSchema:
                                    description: The name or the title of the schema that it asks for.
                                    type: string
                                    minLength: 1
                                    maxLength: 256
                                  responseFields:
                                    description: Properties that this schema has.
                                    type: array
                                    maxItems: 128
                                    x-kubernetes-list-type: set
                                    items:
                                      type: string
                                      minLength: 1
                                      maxLength: 256
                        system:
                          description: Template of the system message.
                          type: string
                          minLength: 1
                          maxLength: 262144
                        backend:
                          description: Pins the step to one of the workflow's backends.
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        backends:
                          description: Limits the step to these of the workflow's backends. The first is its default.
                          type: array
                          maxItems: 64
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        tools:
                          description: Tools from `spec.tools` that the model may call. Such a step has no verifier.
                          type: array
                          maxItems: 128
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                        maxTurns:
                          description: 'With tools: most replies of the model, counting its answer. Past it the step fails.'
                          type: integer
                          default: 8
                          minimum: 1
                          maximum: 100
                        keepFields:
                          description: Fields of `outputSchema`, such as reasoning, to ask for even if unread.
                          type: array
                          maxItems: 64
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            maxLength: 256
                        maxTokens:
                          description: 'Most tokens to generate. Absent: the server decides.'
                          type: integer
                          minimum: 1
                          maximum: 10000000
                        temperature:
                          description: 'Sampling temperature. Absent: the server decides.'
                          type: number
                          minimum: 0
                          maximum: 2
                        topP:
                          description: 'Nucleus sampling. Absent: the server decides.'
                          type: number
                          minimum: 0
                          exclusiveMinimum: true
                          maximum: 1
                        stop:
                          description: Texts at which the model stops writing.
                          type: array
                          minItems: 1
                          maxItems: 16
                          items:
                            type: string
                            minLength: 1
                            maxLength: 256
                        seed:
                          description: Seed for sampling, on servers that take one.
                          type: integer
                          minimum: 0
                          maximum: 2000000000
                        reasoningEffort:
                          description: 'How long a reasoning model thinks. Absent: the server decides.'
                          type: string
                          enum:
                          - none
                          - minimal
                          - low
                          - medium
                          - high
                          - xhigh
                        verifiers:
                          description: 'The verifiers that the planner may choose from. Leave out `none` to insist on one. Absent: any that a Profile has figures for, except `language`.'
                          type: array
                          maxItems: 16
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            enum:
                            - none
                            - check
                            - vote
                            - agree
                            - judge
                            - refine
                            - debate
                            - language
                        compare:
                          description: 'Expression over `output`: the part by which answers are compared. Absent: all of it.'
                          type: string
                          minLength: 1
                          maxLength: 8192
                        check:
                          description: What the `check` verifier tests, besides `outputSchema`.
                          type: object
                          properties:
                            expression:
                              description: The answer passes if this is true.
                              type: string
                              minLength: 1
                              maxLength: 8192
                            http:
                              description: A call with no side effect, such as a test run. The answer passes unless rejected.
                              type: object
                              required:
                              - url
                              x-kubernetes-validations:
                              - rule: "!has(self.readOnly) || !self.readOnly || (self.method in ['GET', 'HEAD', 'POST'] && (!has(self.idempotent) || self.idempotent))"
                                message: 'readOnly does not go with PUT, PATCH, DELETE or idempotent: false'
                              properties:
                                url:
                                  description: Template of the URL. Scheme and host are literal; inserted values are percent-encoded.
                                  type: string
                                  maxLength: 8192
                                  pattern: ^https?://[^/?#@{}\s]+([/?].*)?$
                                method:
                                  description: HTTP method.
                                  type: string
                                  default: GET
                                  enum:
                                  - GET
                                  - HEAD
                                  - POST
                                  - PUT
                                  - PATCH
                                  - DELETE
                                headers:
                                  description: Templates of request headers.
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 8192
                                secretHeaders:
                                  description: Headers whose values come from Secrets.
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
                                body:
                                  description: The body, sent as JSON. Every string in it is a template.
                                  x-kubernetes-preserve-unknown-fields: true
                                idempotent:
                                  description: 'Whether the call is safe to repeat or abandon. Absent: true for GET and HEAD only.'
                                  type: boolean
                                readOnly:
                                  description: Whether a POST changes nothing, so that retries, replays and the profiler may send it.
                                  type: boolean
                                rejectedWhen:
                                  description: Expression over `response`. If true, the tool rejected its arguments and did nothing, as with status 400 or 422.
                                  type: string
                                  minLength: 1
                                  maxLength: 8192
                                expectedLatency:
                                  description: Typical time of the call, for the planner.
                                  type: string
                                  maxLength: 20
                                  pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                        promise:
                          description: Limits the step to its reference, and options that a Profile shows to keep the bound.
                          type: object
                          required:
                          - reference
                          properties:
                            reference:
                              description: The backend whose answers are the standard.
                              type: string
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            maxDisagreement:
                              description: The greatest share of calls whose answers may differ from its.
                              type: number
                              default: 0.05
                              minimum: 0.001
                              maximum: 1
                            confidence:
                              description: With which a Profile must show that, and an audit refute it.
                              type: number
                              default: 0.95
                              minimum: 0.5
                              maximum: 0.9999
                            judge:
                              description: 'The backend that compares prose. Absent: prose that is not equal differs.'
                              type: string
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    http:
                      description: Calls a tool. The output is its JSON reply, else its text.
                      type: object
                      required:
                      - url
                      x-kubernetes-validations:
                      - rule: "!has(self.readOnly) || !self.readOnly || (self.method in ['GET', 'HEAD', 'POST'] && (!has(self.idempotent) || self.idempotent))"
                        message: 'readOnly does not go with PUT, PATCH, DELETE or idempotent: false'
                      properties:
                        url:
                          description: Template of the URL. Scheme and host are literal; inserted values are percent-encoded.
                          type: string
                          maxLength: 8192
                          pattern: ^https?://[^/?#@{}\s]+([/?].*)?$
                        method:
                          description: HTTP method.
                          type: string
                          default: GET
                          enum:
                          - GET
                          - HEAD
                          - POST
                          - PUT
                          - PATCH
                          - DELETE
                        headers:
                          description: Templates of request headers.
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 8192
                        secretHeaders:
                          description: Headers whose values come from Secrets.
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
                        body:
                          description: The body, sent as JSON. Every string in it is a template.
                          x-kubernetes-preserve-unknown-fields: true
                        idempotent:
                          description: 'Whether the call is safe to repeat or abandon. Absent: true for GET and HEAD only.'
                          type: boolean
                        readOnly:
                          description: Whether a POST changes nothing, so that retries, replays and the profiler may send it.
                          type: boolean
                        rejectedWhen:
                          description: Expression over `response`. If true, the tool rejected its arguments and did nothing, as with status 400 or 422.
                          type: string
                          minLength: 1
                          maxLength: 8192
                        expectedLatency:
                          description: Typical time of the call, for the planner.
                          type: string
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    mcp:
                      description: Calls an MCP tool. The output is its structured content, else its text.
                      type: object
                      required:
                      - url
                      - tool
                      properties:
                        url:
                          description: The server's endpoint, usually ending in `/mcp`.
                          type: string
                          maxLength: 2048
                          pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
                        tool:
                          description: The tool's name on that server.
                          type: string
                          minLength: 1
                          maxLength: 256
                        arguments:
                          description: Every string in it is a template. For a model's tool, absent means the model's own.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        secretHeaders:
                          description: Headers whose values come from Secrets.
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
                        idempotent:
                          description: Whether the call is safe to repeat or abandon.
                          type: boolean
                          default: false
                        readOnly:
                          description: Whether the tool changes nothing, so that retries, replays and the profiler may send it.
                          type: boolean
                        rejectedWhen:
                          description: Expression over `response`. If true, the tool rejected its arguments and did nothing.
                          type: string
                          minLength: 1
                          maxLength: 8192
                        expectedLatency:
                          description: Typical time of the call, for the planner.
                          type: string
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    workflow:
                      description: Runs another workflow. The output is a map of its outputs; only those read are made.
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: The AgentWorkflow.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        inputs:
                          description: Its inputs. Every string is a template.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                    oneOf:
                      description: Steps that each give this one's output. The planner picks one, and the rest do not run.
                      type: array
                      minItems: 2
                      maxItems: 16
                      x-kubernetes-list-type: set
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    approval:
                      description: Waits for a person's answer. It needs `spec.durable`.
                      type: object
                      required:
                      - prompt
                      properties:
                        prompt:
                          description: Template of the question.
                          type: string
                          minLength: 1
                          maxLength: 16384
                        timeout:
                          description: With no answer by then, it is not approved.
                          type: string
                          default: 24h
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                        notify:
                          description: A call that is made once the question is open. Its templates have `approval`, with `run`, `step`, `prompt` and `value`.
                          type: object
                          required:
                          - url
                          x-kubernetes-validations:
                          - rule: "!has(self.readOnly) || !self.readOnly || (self.method in ['GET', 'HEAD', 'POST'] && (!has(self.idempotent) || self.idempotent))"
                            message: 'readOnly does not go with PUT, PATCH, DELETE or idempotent: false'
                          properties:
                            url:
                              description: Template of the URL. Scheme and host are literal; inserted values are percent-encoded.
                              type: string
                              maxLength: 8192
                              pattern: ^https?://[^/?#@{}\s]+([/?].*)?$
                            method:
                              description: HTTP method.
                              type: string
                              default: GET
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                            headers:
                              description: Templates of request headers.
                              type: object
                              maxProperties: 64
                              additionalProperties:
                                type: string
                                maxLength: 8192
                            secretHeaders:
                              description: Headers whose values come from Secrets.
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
                            body:
                              description: The body, sent as JSON. Every string in it is a template.
                              x-kubernetes-preserve-unknown-fields: true
                            idempotent:
                              description: 'Whether the call is safe to repeat or abandon. Absent: true for GET and HEAD only.'
                              type: boolean
                            readOnly:
                              description: Whether a POST changes nothing, so that retries, replays and the profiler may send it.
                              type: boolean
                            rejectedWhen:
                              description: Expression over `response`. If true, the tool rejected its arguments and did nothing, as with status 400 or 422.
                              type: string
                              minLength: 1
                              maxLength: 8192
                            expectedLatency:
                              description: Typical time of the call, for the planner.
                              type: string
                              maxLength: 20
                              pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                        value:
                          description: What is proposed, written as a step's `value`. An answer may put another in its place.
                          x-kubernetes-preserve-unknown-fields: true
                        valueSchema:
                          description: JSON Schema that such a value must meet.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                    value:
                      description: 'Computes a value: an expression, a template, or a list or map of templates.'
                      x-kubernetes-preserve-unknown-fields: true
                    outputSchema:
                      description: JSON Schema that the output must meet. A model is asked for JSON, which is parsed.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    forEach:
                      description: Runs it for each item. The output is the list of results.
                      type: object
                      required:
                      - items
                      properties:
                        items:
                          description: Expression that gives the list.
                          type: string
                          minLength: 1
                          maxLength: 8192
                        concurrency:
                          description: Most items at once.
                          type: integer
                          default: 4
                          minimum: 1
                          maximum: 256
                        maxItems:
                          description: A longer list fails the step before any call.
                          type: integer
                          default: 100
                          minimum: 1
                          maximum: 10000
                        expectedItems:
                          description: Typical length, for the planner.
                          type: number
                          default: 1
                          minimum: 0
                          maximum: 10000
                    repeat:
                      description: Runs it until a condition holds. The output is the last.
                      type: object
                      required:
                      - until
                      properties:
                        until:
                          description: Expression over `output`. When it is true the step ends.
                          type: string
                          minLength: 1
                          maxLength: 8192
                        maxIterations:
                          description: If `until` is still false after this many, the step fails.
                          type: integer
                          default: 5
                          minimum: 1
                          maximum: 1000
                        expectedIterations:
                          description: Typical number, for the planner.
                          type: number
                          default: 1
                          minimum: 1
                          maximum: 1000
                        delay:
                          description: 'Wait between one iteration and the next. Absent: none.'
                          type: string
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    grow:
                      description: Takes its output as further steps to run.
                      type: object
                      required:
                      - templates
                      properties:
                        templates:
                          description: The templates from `spec.templates` that it may use.
                          type: array
                          minItems: 1
                          maxItems: 64
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                        maxSteps:
                          description: Most steps that it may add, counting those that they add in turn.
                          type: integer
                          default: 20
                          minimum: 1
                          maximum: 1000
                    cache:
                      description: Reuses the answer to an identical call.
                      type: object
                      required:
                      - ttl
                      properties:
                        ttl:
                          description: How long an answer may be reused.
                          type: string
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    timeout:
                      description: Time allowed for each try.
                      type: string
                      default: 5m
                      maxLength: 20
                      pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    retry:
                      description: What to do after a fault that may pass.
                      type: object
                      default: {}
                      properties:
                        attempts:
                          description: Tries per step, counting the first.
                          type: integer
                          default: 2
                          minimum: 1
                          maximum: 10
                        repairs:
                          description: Times that the model steps behind a tool's arguments run again if it rejects them.
                          type: integer
                          default: 2
                          minimum: 0
                          maximum: 5
                        backoff:
                          description: Wait before the second try. It doubles with each further one.
                          type: string
                          default: 200ms
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    onError:
                      description: A fallback, with which the run goes on if the step fails.
                      type: object
                      oneOf:
                      - required:
                        - value
                      - required:
                        - step
                      properties:
                        value:
                          description: Written as a step's `value` is. Its templates call the failure `error`.
                          x-kubernetes-preserve-unknown-fields: true
                        step:
                          description: A step that is demanded only then.
                          type: string
                          maxLength: 63
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                        probability:
                          description: Chance of a failure, which weights the fallback's cost.
                          type: number
                          minimum: 0
                          maximum: 1
              tools:
                description: Tools that model steps may be given.
                type: array
                maxItems: 256
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                items:
                  description: A tool that model steps may be given. Its templates call the model's arguments `arguments`.
                  type: object
                  required:
                  - name
                  oneOf:
                  - required:
                    - http
                  - required:
                    - mcp
                  properties:
                    name:
                      description: The name that steps list and the model sees.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    description:
                      description: "What it does, for the model. Absent: an MCP server's own words."
                      type: string
                      maxLength: 4096
                    parameters:
                      description: "JSON Schema of the arguments. Absent: an MCP server's own, else no arguments."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    http:
                      description: The call to make.
                      type: object
                      required:
                      - url
                      x-kubernetes-validations:
                      - rule: "!has(self.readOnly) || !self.readOnly || (self.method in ['GET', 'HEAD', 'POST'] && (!has(self.idempotent) || self.idempotent))"
                        message: 'readOnly does not go with PUT, PATCH, DELETE or idempotent: false'
                      properties:
                        url:
                          description: Template of the URL. Scheme and host are literal; inserted values are percent-encoded.
                          type: string
                          maxLength: 8192
                          pattern: ^https?://[^/?#@{}\s]+([/?].*)?$
                        method:
                          description: HTTP method.
                          type: string
                          default: GET
                          enum:
                          - GET
                          - HEAD
                          - POST
                          - PUT
                          - PATCH
                          - DELETE
                        headers:
                          description: Templates of request headers.
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 8192
                        secretHeaders:
                          description: Headers whose values come from Secrets.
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
                        body:
                          description: The body, sent as JSON. Every string in it is a template.
                          x-kubernetes-preserve-unknown-fields: true
                        idempotent:
                          description: 'Whether the call is safe to repeat or abandon. Absent: true for GET and HEAD only.'
                          type: boolean
                        readOnly:
                          description: Whether a POST changes nothing, so that retries, replays and the profiler may send it.
                          type: boolean
                        rejectedWhen:
                          description: Expression over `response`. If true, the tool rejected its arguments and did nothing, as with status 400 or 422.
                          type: string
                          minLength: 1
                          maxLength: 8192
                        expectedLatency:
                          description: Typical time of the call, for the planner.
                          type: string
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    mcp:
                      description: The call to make.
                      type: object
                      required:
                      - url
                      - tool
                      properties:
                        url:
                          description: The server's endpoint, usually ending in `/mcp`.
                          type: string
                          maxLength: 2048
                          pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
                        tool:
                          description: The tool's name on that server.
                          type: string
                          minLength: 1
                          maxLength: 256
                        arguments:
                          description: Every string in it is a template. For a model's tool, absent means the model's own.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        secretHeaders:
                          description: Headers whose values come from Secrets.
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
                        idempotent:
                          description: Whether the call is safe to repeat or abandon.
                          type: boolean
                          default: false
                        readOnly:
                          description: Whether the tool changes nothing, so that retries, replays and the profiler may send it.
                          type: boolean
                        rejectedWhen:
                          description: Expression over `response`. If true, the tool rejected its arguments and did nothing.
                          type: string
                          minLength: 1
                          maxLength: 8192
                        expectedLatency:
                          description: Typical time of the call, for the planner.
                          type: string
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    approval:
                      description: Holds each call for a person. It needs `spec.durable`.
                      type: object
                      required:
                      - prompt
                      properties:
                        prompt:
                          description: Template of the question.
                          type: string
                          minLength: 1
                          maxLength: 16384
                        timeout:
                          description: With no answer by then, it is not approved.
                          type: string
                          default: 24h
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                        notify:
                          description: A call that is made once the question is open. Its templates have `approval`, with `run`, `step`, `prompt` and `value`.
                          type: object
                          required:
                          - url
                          x-kubernetes-validations:
                          - rule: "!has(self.readOnly) || !self.readOnly || (self.method in ['GET', 'HEAD', 'POST'] && (!has(self.idempotent) || self.idempotent))"
                            message: 'readOnly does not go with PUT, PATCH, DELETE or idempotent: false'
                          properties:
                            url:
                              description: Template of the URL. Scheme and host are literal; inserted values are percent-encoded.
                              type: string
                              maxLength: 8192
                              pattern: ^https?://[^/?#@{}\s]+([/?].*)?$
                            method:
                              description: HTTP method.
                              type: string
                              default: GET
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                            headers:
                              description: Templates of request headers.
                              type: object
                              maxProperties: 64
                              additionalProperties:
                                type: string
                                maxLength: 8192
                            secretHeaders:
                              description: Headers whose values come from Secrets.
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
                            body:
                              description: The body, sent as JSON. Every string in it is a template.
                              x-kubernetes-preserve-unknown-fields: true
                            idempotent:
                              description: 'Whether the call is safe to repeat or abandon. Absent: true for GET and HEAD only.'
                              type: boolean
                            readOnly:
                              description: Whether a POST changes nothing, so that retries, replays and the profiler may send it.
                              type: boolean
                            rejectedWhen:
                              description: Expression over `response`. If true, the tool rejected its arguments and did nothing, as with status 400 or 422.
                              type: string
                              minLength: 1
                              maxLength: 8192
                            expectedLatency:
                              description: Typical time of the call, for the planner.
                              type: string
                              maxLength: 20
                              pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                        when:
                          description: Expression over `arguments`. If it is false, nobody is asked.
                          type: string
                          minLength: 1
                          maxLength: 8192
              templates:
                description: The only kinds of step that a step with `grow` may add.
                type: array
                maxItems: 256
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                items:
                  description: A step that others may add while running. Its templates call what they pass `arguments`.
                  type: object
                  required:
                  - name
                  oneOf:
                  - required:
                    - llm
                  - required:
                    - http
                  - required:
                    - mcp
                  - required:
                    - value
                  - required:
                    - workflow
                  - required:
                    - oneOf
                  - required:
                    - approval
                  x-kubernetes-validations:
                  - rule: '!has(self.probability) || has(self.when)'
                    message: probability is the chance that when holds, so it needs when
                  properties:
                    name:
                      description: An identifier, so that expressions can say `steps.NAME.output`.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    agent:
                      description: 'The agent that answers for the step. Absent: its name.'
                      type: string
                      minLength: 1
                      maxLength: 63
                    when:
                      description: Expression. If it is false, the step is skipped.
                      type: string
                      minLength: 1
                      maxLength: 8192
                    probability:
                      description: 'Chance that `when` holds, which weights planned cost and quality. Absent: 1.'
                      type: number
                      minimum: 0
                      maximum: 1
                    after:
                      description: Steps that must end first although this one does not read them.
                      type: array
                      maxItems: 256
                      x-kubernetes-list-type: set
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    impact:
                      description: 'Chance that an error here spoils an output. Absent: judged from the graph.'
                      type: number
                      minimum: 0
                      maximum: 1
                    llm:
                      description: Calls a model. The output is its text.
                      type: object
                      properties:
                        skill:
                          description: The kind of work, which selects figures from Profiles.
                          type: string
                          default: general
                          maxLength: 63
                          pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                        language:
                          description: "The language that the step works in, whatever the request's. Absent: the request's."
                          type: string
                          maxLength: 35
                          pattern: ^[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8})*$
                        prompt:
                          description: Template of the last user message. With neither this nor `messages`, the application makes this call itself.
                          type: string
                          minLength: 1
                          maxLength: 262144
                        messages:
                          description: The conversation, sent after `system` and before `prompt`.
                          type: array
                          minItems: 1
                          maxItems: 256
                          items:
                            description: One message, or all those of a history.
                            type: object
                            oneOf:
                            - required:
                              - user
                            - required:
                              - assistant
                            - required:
                              - history
                            properties:
                              user:
                                description: Template of a user message.
                                type: string
                                minLength: 1
                                maxLength: 262144
                              assistant:
                                description: Template of an assistant message.
                                type: string
                                minLength: 1
                                maxLength: 262144
                              history:
                                description: Expression that gives a list of chat messages, each with `role` and `content`.
                                type: string
                                minLength: 1
                                maxLength: 8192
                              images:
                                description: "With `user`: expression that gives an image's URL or `data:` URL, or a list."
                                type: string
                                minLength: 1
                                maxLength: 8192
                              otherRoles:
                                description: 'With `history`: what becomes of system messages, tool calls and their results, which are never sent. Absent: `Refuse`, which fails the step.'
                                type: string
                                enum:
                                - Refuse
                                - Omit
                        match:
                          description: Claims an application's calls that carry no tag. Only for a step with no `prompt` or `messages`.
                          type: object
                          properties:
                            model:
                              description: The model that the call names.
                              type: string
                              minLength: 1
                              maxLength: 512
                            system:
                              description: Text that the system prompt has, whatever its white space. `{{ anything }}` stands for a part that varies, such as a date.
                              type: string
                              minLength: 1
                              maxLength: 16384
                            user:
                              description: Text that the first user message has, written as for `system`.
                              type: string
                              minLength: 1
                              maxLength: 16384
                            tools:
                              description: Tools that the call offers, perhaps among others.
                              type: array
                              maxItems: 128
                              x-kubernetes-list-type: set
                              items:
                                type: string
                                minLength: 1
                                maxLength: 256
                            responseSchema:
                              description: The name or the title of the schema that it asks for.
                              type: string
                              minLength: 1
                              maxLength: 256
                            responseFields:
                              description: Properties that this schema has.
                              type: array
                              maxItems: 128
                              x-kubernetes-list-type: set
                              items:
                                type: string
                                minLength: 1
                                maxLength: 256
                            unless:
                              description: Rules out a call for which any one of these holds, such as one that adds a sentence or a tool to this step's.
                              type: array
                              maxItems: 8
                              items:
                                description: What a call may show. All that is set must hold.
                                type: object
                                properties:
                                  model:
                                    description: The model that the call names.
                                    type: string
                                    minLength: 1
                                    maxLength: 512
                                  system:
                                    description: Text that the system prompt has, whatever its white space. `{{ anything }}` stands for a part that varies, such as a date.
                                    type: string
                                    minLength: 1
                                    maxLength: 16384
                                  user:
                                    description: Text that the first user message has, written as for `system`.
                                    type: string
                                    minLength: 1
                                    maxLength: 16384
                                  tools:
                                    description: Tools that the call offers, perhaps among others.
                                    type: array
                                    maxItems: 128
                                    x-kubernetes-list-type: set
                                    items:
                                      type: string
                                      minLength: 1
                                      maxLength: 256
                                  responseSchema:
                                    description: The name or the title of the schema that it asks for.
                                    type: string
                                    minLength: 1
                                    maxLength: 256
                                  responseFields:
                                    description: Properties that this schema has.
                                    type: array
                                    maxItems: 128
                                    x-kubernetes-list-type: set
                                    items:
                                      type: string
                                      minLength: 1
                                      maxLength: 256
                        system:
                          description: Template of the system message.
                          type: string
                          minLength: 1
                          maxLength: 262144
                        backend:
                          description: Pins the step to one of the workflow's backends.
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        backends:
                          description: Limits the step to these of the workflow's backends. The first is its default.
                          type: array
                          maxItems: 64
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        tools:
                          description: Tools from `spec.tools` that the model may call. Such a step has no verifier.
                          type: array
                          maxItems: 128
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                        maxTurns:
                          description: 'With tools: most replies of the model, counting its answer. Past it the step fails.'
                          type: integer
                          default: 8
                          minimum: 1
                          maximum: 100
                        keepFields:
                          description: Fields of `outputSchema`, such as reasoning, to ask for even if unread.
                          type: array
                          maxItems: 64
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            maxLength: 256
                        maxTokens:
                          description: 'Most tokens to generate. Absent: the server decides.'
                          type: integer
                          minimum: 1
                          maximum: 10000000
                        temperature:
                          description: 'Sampling temperature. Absent: the server decides.'
                          type: number
                          minimum: 0
                          maximum: 2
                        topP:
                          description: 'Nucleus sampling. Absent: the server decides.'
                          type: number
                          minimum: 0
                          exclusiveMinimum: true
                          maximum: 1
                        stop:
                          description: Texts at which the model stops writing.
                          type: array
                          minItems: 1
                          maxItems: 16
                          items:
                            type: string
                            minLength: 1
                            maxLength: 256
                        seed:
                          description: Seed for sampling, on servers that take one.
                          type: integer
                          minimum: 0
                          maximum: 2000000000
                        reasoningEffort:
                          description: 'How long a reasoning model thinks. Absent: the server decides.'
                          type: string
                          enum:
                          - none
                          - minimal
                          - low
                          - medium
                          - high
                          - xhigh
                        verifiers:
                          description: 'The verifiers that the planner may choose from. Leave out `none` to insist on one. Absent: any that a Profile has figures for, except `language`.'
                          type: array
                          maxItems: 16
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            enum:
                            - none
                            - check
                            - vote
                            - agree
                            - judge
                            - refine
                            - debate
                            - language
                        compare:
                          description: 'Expression over `output`: the part by which answers are compared. Absent: all of it.'
                          type: string
                          minLength: 1
                          maxLength: 8192
                        check:
                          description: What the `check` verifier tests, besides `outputSchema`.
                          type: object
                          properties:
                            expression:
                              description: The answer passes if this is true.
                              type: string
                              minLength: 1
                              maxLength: 8192
                            http:
                              description: A call with no side effect, such as a test run. The answer passes unless rejected.
                              type: object
                              required:
                              - url
                              x-kubernetes-validations:
                              - rule: "!has(self.readOnly) || !self.readOnly || (self.method in ['GET', 'HEAD', 'POST'] && (!has(self.idempotent) || self.idempotent))"
                                message: 'readOnly does not go with PUT, PATCH, DELETE or idempotent: false'
                              properties:
                                url:
                                  description: Template of the URL. Scheme and host are literal; inserted values are percent-encoded.
                                  type: string
                                  maxLength: 8192
                                  pattern: ^https?://[^/?#@{}\s]+([/?].*)?$
                                method:
                                  description: HTTP method.
                                  type: string
                                  default: GET
                                  enum:
                                  - GET
                                  - HEAD
                                  - POST
                                  - PUT
                                  - PATCH
                                  - DELETE
                                headers:
                                  description: Templates of request headers.
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 8192
                                secretHeaders:
                                  description: Headers whose values come from Secrets.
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
                                body:
                                  description: The body, sent as JSON. Every string in it is a template.
                                  x-kubernetes-preserve-unknown-fields: true
                                idempotent:
                                  description: 'Whether the call is safe to repeat or abandon. Absent: true for GET and HEAD only.'
                                  type: boolean
                                readOnly:
                                  description: Whether a POST changes nothing, so that retries, replays and the profiler may send it.
                                  type: boolean
                                rejectedWhen:
                                  description: Expression over `response`. If true, the tool rejected its arguments and did nothing, as with status 400 or 422.
                                  type: string
                                  minLength: 1
                                  maxLength: 8192
                                expectedLatency:
                                  description: Typical time of the call, for the planner.
                                  type: string
                                  maxLength: 20
                                  pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                        promise:
                          description: Limits the step to its reference, and options that a Profile shows to keep the bound.
                          type: object
                          required:
                          - reference
                          properties:
                            reference:
                              description: The backend whose answers are the standard.
                              type: string
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            maxDisagreement:
                              description: The greatest share of calls whose answers may differ from its.
                              type: number
                              default: 0.05
                              minimum: 0.001
                              maximum: 1
                            confidence:
                              description: With which a Profile must show that, and an audit refute it.
                              type: number
                              default: 0.95
                              minimum: 0.5
                              maximum: 0.9999
                            judge:
                              description: 'The backend that compares prose. Absent: prose that is not equal differs.'
                              type: string
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    http:
                      description: Calls a tool. The output is its JSON reply, else its text.
                      type: object
                      required:
                      - url
                      x-kubernetes-validations:
                      - rule: "!has(self.readOnly) || !self.readOnly || (self.method in ['GET', 'HEAD', 'POST'] && (!has(self.idempotent) || self.idempotent))"
                        message: 'readOnly does not go with PUT, PATCH, DELETE or idempotent: false'
                      properties:
                        url:
                          description: Template of the URL. Scheme and host are literal; inserted values are percent-encoded.
                          type: string
                          maxLength: 8192
                          pattern: ^https?://[^/?#@{}\s]+([/?].*)?$
                        method:
                          description: HTTP method.
                          type: string
                          default: GET
                          enum:
                          - GET
                          - HEAD
                          - POST
                          - PUT
                          - PATCH
                          - DELETE
                        headers:
                          description: Templates of request headers.
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 8192
                        secretHeaders:
                          description: Headers whose values come from Secrets.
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
                        body:
                          description: The body, sent as JSON. Every string in it is a template.
                          x-kubernetes-preserve-unknown-fields: true
                        idempotent:
                          description: 'Whether the call is safe to repeat or abandon. Absent: true for GET and HEAD only.'
                          type: boolean
                        readOnly:
                          description: Whether a POST changes nothing, so that retries, replays and the profiler may send it.
                          type: boolean
                        rejectedWhen:
                          description: Expression over `response`. If true, the tool rejected its arguments and did nothing, as with status 400 or 422.
                          type: string
                          minLength: 1
                          maxLength: 8192
                        expectedLatency:
                          description: Typical time of the call, for the planner.
                          type: string
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    mcp:
                      description: Calls an MCP tool. The output is its structured content, else its text.
                      type: object
                      required:
                      - url
                      - tool
                      properties:
                        url:
                          description: The server's endpoint, usually ending in `/mcp`.
                          type: string
                          maxLength: 2048
                          pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
                        tool:
                          description: The tool's name on that server.
                          type: string
                          minLength: 1
                          maxLength: 256
                        arguments:
                          description: Every string in it is a template. For a model's tool, absent means the model's own.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        secretHeaders:
                          description: Headers whose values come from Secrets.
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
                        idempotent:
                          description: Whether the call is safe to repeat or abandon.
                          type: boolean
                          default: false
                        readOnly:
                          description: Whether the tool changes nothing, so that retries, replays and the profiler may send it.
                          type: boolean
                        rejectedWhen:
                          description: Expression over `response`. If true, the tool rejected its arguments and did nothing.
                          type: string
                          minLength: 1
                          maxLength: 8192
                        expectedLatency:
                          description: Typical time of the call, for the planner.
                          type: string
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    workflow:
                      description: Runs another workflow. The output is a map of its outputs; only those read are made.
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: The AgentWorkflow.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        inputs:
                          description: Its inputs. Every string is a template.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                    oneOf:
                      description: Steps that each give this one's output. The planner picks one, and the rest do not run.
                      type: array
                      minItems: 2
                      maxItems: 16
                      x-kubernetes-list-type: set
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    approval:
                      description: Waits for a person's answer. It needs `spec.durable`.
                      type: object
                      required:
                      - prompt
                      properties:
                        prompt:
                          description: Template of the question.
                          type: string
                          minLength: 1
                          maxLength: 16384
                        timeout:
                          description: With no answer by then, it is not approved.
                          type: string
                          default: 24h
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                        notify:
                          description: A call that is made once the question is open. Its templates have `approval`, with `run`, `step`, `prompt` and `value`.
                          type: object
                          required:
                          - url
                          x-kubernetes-validations:
                          - rule: "!has(self.readOnly) || !self.readOnly || (self.method in ['GET', 'HEAD', 'POST'] && (!has(self.idempotent) || self.idempotent))"
                            message: 'readOnly does not go with PUT, PATCH, DELETE or idempotent: false'
                          properties:
                            url:
                              description: Template of the URL. Scheme and host are literal; inserted values are percent-encoded.
                              type: string
                              maxLength: 8192
                              pattern: ^https?://[^/?#@{}\s]+([/?].*)?$
                            method:
                              description: HTTP method.
                              type: string
                              default: GET
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                            headers:
                              description: Templates of request headers.
                              type: object
                              maxProperties: 64
                              additionalProperties:
                                type: string
                                maxLength: 8192
                            secretHeaders:
                              description: Headers whose values come from Secrets.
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
                            body:
                              description: The body, sent as JSON. Every string in it is a template.
                              x-kubernetes-preserve-unknown-fields: true
                            idempotent:
                              description: 'Whether the call is safe to repeat or abandon. Absent: true for GET and HEAD only.'
                              type: boolean
                            readOnly:
                              description: Whether a POST changes nothing, so that retries, replays and the profiler may send it.
                              type: boolean
                            rejectedWhen:
                              description: Expression over `response`. If true, the tool rejected its arguments and did nothing, as with status 400 or 422.
                              type: string
                              minLength: 1
                              maxLength: 8192
                            expectedLatency:
                              description: Typical time of the call, for the planner.
                              type: string
                              maxLength: 20
                              pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                        value:
                          description: What is proposed, written as a step's `value`. An answer may put another in its place.
                          x-kubernetes-preserve-unknown-fields: true
                        valueSchema:
                          description: JSON Schema that such a value must meet.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                    value:
                      description: 'Computes a value: an expression, a template, or a list or map of templates.'
                      x-kubernetes-preserve-unknown-fields: true
                    outputSchema:
                      description: JSON Schema that the output must meet. A model is asked for JSON, which is parsed.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    forEach:
                      description: Runs it for each item. The output is the list of results.
                      type: object
                      required:
                      - items
                      properties:
                        items:
                          description: Expression that gives the list.
                          type: string
                          minLength: 1
                          maxLength: 8192
                        concurrency:
                          description: Most items at once.
                          type: integer
                          default: 4
                          minimum: 1
                          maximum: 256
                        maxItems:
                          description: A longer list fails the step before any call.
                          type: integer
                          default: 100
                          minimum: 1
                          maximum: 10000
                        expectedItems:
                          description: Typical length, for the planner.
                          type: number
                          default: 1
                          minimum: 0
                          maximum: 10000
                    repeat:
                      description: Runs it until a condition holds. The output is the last.
                      type: object
                      required:
                      - until
                      properties:
                        until:
                          description: Expression over `output`. When it is true the step ends.
                          type: string
                          minLength: 1
                          maxLength: 8192
                        maxIterations:
                          description: If `until` is still false after this many, the step fails.
                          type: integer
                          default: 5
                          minimum: 1
                          maximum: 1000
                        expectedIterations:
                          description: Typical number, for the planner.
                          type: number
                          default: 1
                          minimum: 1
                          maximum: 1000
                        delay:
                          description: 'Wait between one iteration and the next. Absent: none.'
                          type: string
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    grow:
                      description: Takes its output as further steps to run.
                      type: object
                      required:
                      - templates
                      properties:
                        templates:
                          description: The templates from `spec.templates` that it may use.
                          type: array
                          minItems: 1
                          maxItems: 64
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                        maxSteps:
                          description: Most steps that it may add, counting those that they add in turn.
                          type: integer
                          default: 20
                          minimum: 1
                          maximum: 1000
                    cache:
                      description: Reuses the answer to an identical call.
                      type: object
                      required:
                      - ttl
                      properties:
                        ttl:
                          description: How long an answer may be reused.
                          type: string
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    timeout:
                      description: Time allowed for each try.
                      type: string
                      default: 5m
                      maxLength: 20
                      pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    retry:
                      description: What to do after a fault that may pass.
                      type: object
                      default: {}
                      properties:
                        attempts:
                          description: Tries per step, counting the first.
                          type: integer
                          default: 2
                          minimum: 1
                          maximum: 10
                        repairs:
                          description: Times that the model steps behind a tool's arguments run again if it rejects them.
                          type: integer
                          default: 2
                          minimum: 0
                          maximum: 5
                        backoff:
                          description: Wait before the second try. It doubles with each further one.
                          type: string
                          default: 200ms
                          maxLength: 20
                          pattern: ^(([0-9]+(\.[0-9]+)?)(ms|s|m|h))+$
                    onError:
                      description: A fallback, with which the run goes on if the step fails.
                      type: object
                      oneOf:
                      - required:
                        - value
                      - required:
                        - step
                      properties:
                        value:
                          description: Written as a step's `value` is. Its templates call the failure `error`.
                          x-kubernetes-preserve-unknown-fields: true
                        step:
                          description: A step that is demanded only then.
                          type: string
                          maxLength: 63
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                        probability:
                          description: Chance of a failure, which weights the fallback's cost.
                          type: number
                          minimum: 0
                          maximum: 1
                    description:
                      description: What it does, for a model that may add it.
                      type: string
                      maxLength: 4096
                    parameters:
                      description: JSON Schema that the arguments must meet.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
              outputs:
                description: What callers may ask for. Only the steps behind the outputs asked for run.
                type: array
                maxItems: 256
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                items:
                  description: A value that callers may ask for.
                  type: object
                  required:
                  - name
                  - value
                  properties:
                    name:
                      description: The name that requests use.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    description:
                      description: What it is, for readers.
                      type: string
                      maxLength: 1024
                    value:
                      description: An expression, a template, or a list or map of templates.
                      x-kubernetes-preserve-unknown-fields: true
                    check:
                      description: An expression over `output`. If it does not hold, the run is recorded as failed; the caller still gets its outputs.
                      type: string
                      minLength: 1
                      maxLength: 4096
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
              plan:
                description: The plan being served. It outlives a bad edit.
                type: object
                required:
                - revision
                - configMap
                - generation
                - sourceDigest
                - latencySeconds
                - cost
                properties:
                  revision:
                    description: Hash of the published bundle. Runs report the same.
                    type: string
                    maxLength: 64
                  configMap:
                    description: The ConfigMap that holds the bundle.
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  generation:
                    description: The generation of the spec that it was made from.
                    type: integer
                    minimum: 0
                  sourceDigest:
                    description: Hash of the spec, backends and Profiles. While it holds, nothing is solved.
                    type: string
                    maxLength: 64
                  quality:
                    description: Predicted quality. Absent if a step is unprofiled.
                    type: number
                    minimum: 0
                    maximum: 1
                  latencySeconds:
                    description: Predicted latency of the slowest branch.
                    type: number
                    minimum: 0
                  cost:
                    description: Expected cost of a run.
                    type: number
                    minimum: 0
                  steps:
                    description: The choices for the first 100 model steps.
                    type: array
                    maxItems: 100
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - name
                    items:
                      description: The choice for one model step.
                      type: object
                      required:
                      - name
                      - backend
                      - verifier
                      properties:
                        name:
                          description: The step.
                          type: string
                          maxLength: 63
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                        backend:
                          description: The backend that it runs on.
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        verifier:
                          description: How its answer is checked.
                          type: string
                          maxLength: 63
              history:
                description: The plans before it, latest first. `shunter history` shows how they differ.
                type: array
                maxItems: 5
                items:
                  description: A plan that was served before, and can be pinned.
                  type: object
                  required:
                  - revision
                  - generation
                  - replacedAt
                  properties:
                    revision:
                      description: Hash of its bundle.
                      type: string
                      maxLength: 64
                    generation:
                      description: The generation of the spec that it was made from.
                      type: integer
                      minimum: 0
                    replacedAt:
                      description: When it was last served.
                      type: string
                      format: date-time
                      maxLength: 64
              tier:
                description: The most pressed tier that any router is in, rewritten at most every 10 s. `normal` if none reports pressure.
                type: string
                maxLength: 32768
              promises:
                description: Each step's promise. Counts are rewritten at most every 60 s, and a verdict at once.
                type: array
                maxItems: 256
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - step
                items:
                  description: One step's promise, since it or the step's options last changed. Counts stop once it is broken.
                  type: object
                  required:
                  - step
                  - terms
                  - reference
                  - maxDisagreement
                  - confidence
                  properties:
                    step:
                      description: The step.
                      type: string
                      maxLength: 1024
                    terms:
                      description: Hash of the promise and of the options' Profile rows.
                      type: string
                      maxLength: 64
                    reference:
                      description: The promise's reference.
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    maxDisagreement:
                      description: Its limit.
                      type: number
                      minimum: 0
                      maximum: 1
                    confidence:
                      description: Its confidence.
                      type: number
                      minimum: 0
                      maximum: 1
                    broken:
                      description: The audit has refuted it, so the step is on its reference.
                      type: boolean
                      default: false
                    audited:
                      description: Calls whose answers were compared with the reference's.
                      type: integer
                      default: 0
                      minimum: 0
                    differing:
                      description: Those whose answers differed.
                      type: integer
                      default: 0
                      minimum: 0
                    skipped:
                      description: Calls that were sampled, and could not be compared.
                      type: integer
                      default: 0
                      minimum: 0
                    canary:
                      description: Calls of planned runs.
                      type: object
                      default: {}
                      properties:
                        calls:
                          description: Calls that succeeded or failed.
                          type: integer
                          default: 0
                          minimum: 0
                        errors:
                          description: Those that failed.
                          type: integer
                          default: 0
                          minimum: 0
                        cost:
                          description: What they cost together, audits aside.
                          type: number
                          default: 0
                          minimum: 0
                        seconds:
                          description: The time that they took together.
                          type: number
                          default: 0
                          minimum: 0
                    control:
                      description: Calls of runs in shadow.
                      type: object
                      default: {}
                      properties:
                        calls:
                          description: Calls that succeeded or failed.
                          type: integer
                          default: 0
                          minimum: 0
                        errors:
                          description: Those that failed.
                          type: integer
                          default: 0
                          minimum: 0
                        cost:
                          description: What they cost together, audits aside.
                          type: number
                          default: 0
                          minimum: 0
                        seconds:
                          description: The time that they took together.
                          type: number
                          default: 0
                          minimum: 0
                    tested:
                      description: The audited calls that `stakes` rest on.
                      type: integer
                      default: 0
                      minimum: 0
                    stakes:
                      description: The state of the statistical test, from which a restarted controller goes on.
                      type: array
                      maxItems: 16
                      items:
                        type: number
                        minimum: 0
