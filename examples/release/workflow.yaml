# A pull request asks for `mergeable`, a deployment for `releasable`, and the changelog for `notes`.
# They share two steps, and each pays only for the fields that it reads.
apiVersion: shunter.dev/v1alpha1
kind: AgentWorkflow
metadata: {name: release}
spec:
  backends: [large, small]
  inputs:
    - {name: commit, schema: {type: string}}
    - {name: changes, description: The log since the last release. Not needed for mergeable.}
  steps:
    - name: tests
      # Answers {"unit": {"passed": true, "log": "..."}, "integration": {...}}, with the suites asked for.
      http:
        url: http://ci/test
        method: POST
        body: {commit: "{{ inputs.commit }}", suites: "{{ fields or ['unit', 'integration'] }}"}
        readOnly: true
        expectedLatency: 4m
      timeout: 20m
      cache: {ttl: 1h}
    - name: review
      outputSchema:
        type: object
        properties:
          risk: {type: string, enum: [low, medium, high]}
          notes: {type: string, maxLength: 400}
          rollback: {type: string, maxLength: 400}
        required: [risk, notes, rollback]
        additionalProperties: false
      llm:
        skill: write
        temperature: 0
        system: You review releases. Rate the risk, write notes for users and say how to roll back, as JSON.
        prompt: "Changes:\n{{ inputs.changes }}"
    - name: approved
      # The review is demanded only once the tests have passed.
      when: steps.tests.output.unit.passed and steps.tests.output.integration.passed
      probability: 0.9
      value: steps.review.output.risk != "high"
    - name: diagnosis
      when: not steps.tests.output.unit.passed
      probability: 0.1
      llm:
        skill: write
        maxTokens: 300
        system: You explain why a test failed, in two sentences.
        prompt: "{{ steps.tests.output.unit.log }}"
  outputs:
    - {name: mergeable, value: steps.tests.output.unit.passed}
    - {name: releasable, value: steps.approved.output | default(false)}
    - {name: notes, value: steps.review.output.notes}
    - {name: rollback, value: steps.review.output.rollback}
    - {name: diagnosis, value: steps.diagnosis.output}
