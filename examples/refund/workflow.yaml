# A refund that a person must approve. The run waits in the database, so it outlives the router that began it.
apiVersion: shunter.dev/v1alpha1
kind: ModelBackend
metadata: {name: local}
spec: {url: "http://127.0.0.1:8000/v1", model: simulated}
---
apiVersion: shunter.dev/v1alpha1
kind: AgentWorkflow
metadata: {name: refund}
spec:
  durable: true
  backends: [local]
  objective: {deadline: 2m}  # the wait for a person does not count
  inputs:
    - {name: order, schema: {type: string}}
    - {name: complaint, schema: {type: string}}
  steps:
    - name: order
      http: {url: "http://127.0.0.1:8400/orders/{{ inputs.order }}"}
    - name: summary
      llm:
        system: You sum up a customer's complaint in one sentence.
        prompt: "{{ inputs.complaint }}"
        maxTokens: 60
    - name: approve
      approval:
        prompt: "Refund order {{ inputs.order }}? {{ steps.summary.output }}"
        value: steps.order.output.total  # an answer may put another amount in its place
        valueSchema: {type: number, exclusiveMinimum: 0}
        timeout: 72h
        notify:
          url: http://127.0.0.1:8400/notices
          method: POST
          body: {text: "{{ approval.prompt }}", run: "{{ approval.run }}", step: "{{ approval.step }}"}
    - name: refund
      when: steps.approve.output.approved
      http:
        url: http://127.0.0.1:8400/refunds
        method: POST
        body:
          order: "{{ inputs.order }}"
          amount: "{{ [steps.approve.output.value, steps.order.output.total] | min }}"
          approvedBy: "{{ steps.approve.output.by }}"
    - name: reply
      llm:
        system: You write a short, kind message to a customer.
        prompt: |
          Complaint: {{ inputs.complaint }}
          Decision: {{ "we refunded " ~ steps.refund.output.amount if steps.refund.output else "no refund" }}
        maxTokens: 200
  outputs:
    - {name: refund, value: steps.refund.output}
    - {name: reply, value: steps.reply.output}
