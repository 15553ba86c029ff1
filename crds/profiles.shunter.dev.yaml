# Generated from operator/shunter/spec/kinds by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: profiles.shunter.dev
spec:
  group: shunter.dev
  scope: Namespaced
  names:
    kind: Profile
    listKind: ProfileList
    plural: profiles
    singular: profile
    shortNames:
    - mprof
    categories:
    - shunter
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Backend
      type: string
      jsonPath: .spec.backend
    - name: Stale
      type: string
      jsonPath: .status.conditions[?(@.type=="Stale")].status
    - name: Drifted
      type: string
      jsonPath: .status.conditions[?(@.type=="Drifted")].status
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
        description: Accuracy, tokens and speed of one ModelBackend, from which plans are made.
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
            description: Figures for one backend.
            type: object
            required:
            - backend
            properties:
              backend:
                description: The ModelBackend that the figures describe, or a granted one.
                type: string
                maxLength: 317
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              speed:
                description: How fast one request is served when nothing is queued.
                type: object
                required:
                - tokensPerSecond
                properties:
                  firstTokenSeconds:
                    description: Time to the first token.
                    type: number
                    default: 0
                    minimum: 0
                    maximum: 3600
                  tokensPerSecond:
                    description: Output tokens a second after the first.
                    type: number
                    minimum: 0.001
                    maximum: 1000000
              skills:
                description: Figures by skill, language and verifier. Of two rows for the same three, in this Profile or another, one with no `reference` is used, then the one with more samples.
                type: array
                maxItems: 4096
                items:
                  description: How well the backend does one kind of work.
                  type: object
                  required:
                  - skill
                  - accuracy
                  properties:
                    skill:
                      description: The kind of work, as steps name it in `llm.skill`.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                    language:
                      description: 'Language tag. Absent: the general figure.'
                      type: string
                      maxLength: 35
                      pattern: ^[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8})*$
                    verifier:
                      description: The verifier that the figures were measured with.
                      type: string
                      default: none
                      enum:
                      - none
                      - check
                      - vote
                      - agree
                      - judge
                      - refine
                      - debate
                      - language
                    accuracy:
                      description: Share of answers that are right.
                      type: number
                      minimum: 0
                      maximum: 1
                    samples:
                      description: 'Answers behind the figure. Under 20 it is not used. Absent: it is taken on trust.'
                      type: integer
                      minimum: 0
                      maximum: 1000000000
                    inputTokens:
                      description: Mean prompt tokens sent to this backend for one step, over all its calls.
                      type: number
                      minimum: 0
                      maximum: 100000000
                    outputTokens:
                      description: Mean tokens that this backend writes for one step, over all its calls.
                      type: number
                      minimum: 0
                      maximum: 100000000
                    partners:
                      description: 'The backend that it consults, then the one that it escalates to; one may do both. Absent: the most accurate other backend of the workflow.'
                      type: array
                      maxItems: 2
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - backend
                      items:
                        description: Another backend that a verifier calls.
                        type: object
                        required:
                        - backend
                        properties:
                          backend:
                            description: The ModelBackend.
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          model:
                            description: Its model when this was measured.
                            type: string
                            maxLength: 512
                          inputTokens:
                            description: Mean prompt tokens sent to it per step.
                            type: number
                            minimum: 0
                            maximum: 100000000
                          outputTokens:
                            description: Mean tokens that it writes per step.
                            type: number
                            minimum: 0
                            maximum: 100000000
                    escalationRate:
                      description: 'Share of steps on which the verifier escalates. Absent: the unverified error rate.'
                      type: number
                      minimum: 0
                      maximum: 1
                    model:
                      description: The model measured, with any `@REVISION`. Once the backend's differs, the row is stale.
                      type: string
                      maxLength: 512
                    measuredAt:
                      description: When it was measured, as an ISO date.
                      type: string
                      maxLength: 64
                    reference:
                      description: "Set if there were no labels: `accuracy` is then agreement with this model's answers. In the model's own row, that is agreement between two of its answers."
                      type: string
                      maxLength: 512
                    afterFailure:
                      description: 'What an unverified repair on this backend gains. Absent: estimated from `accuracy`.'
                      type: array
                      maxItems: 64
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - backend
                      items:
                        description: How the backend does on questions that one backend got wrong, when shown the rejected answer.
                        type: object
                        required:
                        - backend
                        - accuracy
                        properties:
                          backend:
                            description: The ModelBackend that got them wrong, which may be this one.
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          model:
                            description: Its model then. Once that differs, this is not used.
                            type: string
                            maxLength: 512
                          accuracy:
                            description: Share of the new answers that are right.
                            type: number
                            minimum: 0
                            maximum: 1
                          samples:
                            description: Answers behind the figure. Under 20 it is not used.
                            type: integer
                            minimum: 0
                            maximum: 1000000000
              steps:
                description: Figures for steps of workflows that list this backend.
                type: array
                maxItems: 10000
                items:
                  description: What was measured of one step of a workflow. A value that the step declares takes precedence.
                  type: object
                  required:
                  - workflow
                  - step
                  properties:
                    workflow:
                      description: The AgentWorkflow.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    step:
                      description: The step.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    impact:
                      description: Share of injected faults that changed an output.
                      type: number
                      minimum: 0
                      maximum: 1
                    probability:
                      description: Share of runs in which its `when` held.
                      type: number
                      minimum: 0
                      maximum: 1
                    samples:
                      description: Trials behind the figures. Under 20 they are not used.
                      type: integer
                      minimum: 0
                      maximum: 1000000000
                    measuredAt:
                      description: When it was measured, as an ISO date.
                      type: string
                      maxLength: 64
              options:
                description: Options of steps whose reference is this backend. `shunter optimize` writes them.
                type: array
                maxItems: 1000
                items:
                  description: One way to run a step, measured against a reference. Only a step with a `promise` reads these.
                  type: object
                  required:
                  - workflow
                  - step
                  - reference
                  - arms
                  - usage
                  - disagreement
                  x-kubernetes-validations:
                  - rule: self.usage.exists(u, u.backend == self.reference)
                    message: usage must list the reference, even if it gets no calls, so that its model is known
                  properties:
                    workflow:
                      description: The AgentWorkflow.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    step:
                      description: The step.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    reference:
                      description: The backend that it was compared with.
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    arms:
                      description: How calls are answered. Two make a mix, by a hash of the run's id.
                      type: array
                      minItems: 1
                      maxItems: 2
                      items:
                        description: 'One way to answer a call: a backend alone, under a verifier, or as the first of a cascade.'
                        type: object
                        required:
                        - backend
                        properties:
                          backend:
                            description: The backend that answers first.
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          verifier:
                            description: How that answer is checked.
                            type: string
                            default: none
                            enum:
                            - none
                            - check
                            - vote
                            - agree
                            - judge
                            - refine
                            - debate
                            - language
                            - cascade
                          partners:
                            description: The verifier's partners, or the cascade's further backends in their order.
                            type: array
                            maxItems: 3
                            items:
                              type: string
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          gates:
                            description: "A cascade's weights, a list for each partner: whether to go on to it."
                            type: array
                            maxItems: 3
                            items:
                              type: array
                              maxItems: 16
                              items:
                                type: number
                                minimum: -1000000000
                                maximum: 1000000000
                          share:
                            description: In a mix, the share of runs that take this arm.
                            type: number
                            default: 1
                            minimum: 0
                            maximum: 1
                    usage:
                      description: For the reference, and for each backend of the arms.
                      type: array
                      minItems: 1
                      maxItems: 9
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - backend
                      items:
                        description: What an option asks of one backend, on average over the step's calls.
                        type: object
                        required:
                        - backend
                        - model
                        properties:
                          backend:
                            description: The ModelBackend.
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          model:
                            description: Its model then. Once that differs, the row is stale.
                            type: string
                            maxLength: 512
                          calls:
                            description: Mean calls to it.
                            type: number
                            default: 0
                            minimum: 0
                            maximum: 10000
                          inputTokens:
                            description: Mean prompt tokens sent to it.
                            type: number
                            default: 0
                            minimum: 0
                            maximum: 100000000
                          outputTokens:
                            description: Mean tokens that it writes.
                            type: number
                            default: 0
                            minimum: 0
                            maximum: 100000000
                    disagreement:
                      description: How often it differs from the reference.
                      type: object
                      required:
                      - estimate
                      - upper
                      - confidence
                      properties:
                        estimate:
                          description: On samples that played no part in choosing the option.
                          type: number
                          minimum: 0
                          maximum: 1
                        upper:
                          description: The bound on it, which a step's promise is held against.
                          type: number
                          minimum: 0
                          maximum: 1
                        confidence:
                          description: With which that bound holds.
                          type: number
                          minimum: 0.5
                          maximum: 0.9999
                    accuracy:
                      description: Share of answers that are right, if labels show it.
                      type: number
                      minimum: 0
                      maximum: 1
                    samples:
                      description: Runs behind the bound.
                      type: integer
                      minimum: 0
                      maximum: 1000000000
                    measuredAt:
                      description: When it was measured, as an ISO date.
                      type: string
                      maxLength: 64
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
              drift:
                description: The figures behind the `Drifted` condition.
                type: array
                maxItems: 32
                items:
                  description: A figure that live answers contradict.
                  type: object
                  required:
                  - figure
                  - profiled
                  - live
                  properties:
                    figure:
                      description: The field of `speed`, or of the skill's unverified row.
                      type: string
                      enum:
                      - tokensPerSecond
                      - inputTokens
                      - outputTokens
                    skill:
                      description: The row's skill. Absent for speed.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                    language:
                      description: The row's language.
                      type: string
                      maxLength: 35
                      pattern: ^[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8})*$
                    profiled:
                      description: What the Profile says.
                      type: number
                      minimum: 0
                    live:
                      description: The recent mean. It is rewritten only when it has moved far.
                      type: number
                      minimum: 0
