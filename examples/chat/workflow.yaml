# A chat agent that streams its answer, can look an order up, and remembers the last ten turns.
apiVersion: shunter.dev/v1alpha1
kind: AgentWorkflow
metadata: {name: chat}
spec:
  backends: [large, small]
  objective: {deadline: 2m}
  conversation:
    values: [history]
    maxBytes: 262144
    expiry: 24h
  inputs:
    - name: message
      schema: {type: string, maxLength: 2000}
    - name: history
      default: []
  tools:
    - name: find_order
      description: Says where an order is.
      parameters:
        type: object
        properties: {order_id: {type: string}}
        required: [order_id]
      http:
        url: "http://orders/orders/{{ arguments.order_id }}"
  steps:
    - name: reply
      llm:
        skill: write
        system: You help customers with their orders. Be brief.
        messages:
          - history: inputs.history
        prompt: "{{ inputs.message }}"
        tools: [find_order]
        maxTokens: 500
  outputs:
    - name: reply
      value: steps.reply.output
    - name: history
      value: >-
        (inputs.history + [{"role": "user", "content": inputs.message},
        {"role": "assistant", "content": steps.reply.output}])[-20:]
