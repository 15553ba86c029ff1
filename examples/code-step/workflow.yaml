# A model reads an order, and code adds it up. The router runs no code of yours, so the code is a tool: tool.py.
# In a cluster, run it as a container beside the sidecar, or behind a Service.
apiVersion: shunter.dev/v1alpha1
kind: AgentWorkflow
metadata: {name: quote}
spec:
  backends: [large, small]
  inputs:
    - {name: order, schema: {type: string}}
  steps:
    - name: lines
      outputSchema:
        type: object
        properties:
          lines:
            type: array
            items:
              type: object
              properties:
                kind: {enum: [food, other]}
                count: {type: integer}
                price: {type: string}
              required: [kind, count, price]
        required: [lines]
      llm:
        skill: classify
        system: You list the lines of an order as JSON, each with its price for one.
        prompt: "{{ inputs.order }}"
    - name: total
      http:
        url: http://127.0.0.1:8400/total
        method: POST
        readOnly: true  # it is a pure function, so retries, replays and the profiler may call it
        body: {lines: "{{ steps.lines.output.lines }}"}
      onError: {value: {}}
  outputs:
    - name: quote
      value: >-
        {% if steps.total.output.gross | default(none) %}{{ steps.total.output.gross }} EUR with VAT
        {%- else %}We will send you a price{% endif %}, as of {{ run.startedAt | strftime("%Y-%m-%d") }}.
