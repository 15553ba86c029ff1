# `sources` only searches. `answer` lets a model read on with tools. `note` also checks the answer and files it.
# The URLs are those of library.py; in a cluster, use its Service's.
apiVersion: shunter.dev/v1alpha1
kind: AgentWorkflow
metadata: {name: research}
spec:
  backends: [large, small]
  objective: {deadline: 2m}
  inputs:
    - {name: question, schema: {type: string}}
  tools:
    - name: search
      mcp: {url: "http://127.0.0.1:8300/mcp", tool: search, readOnly: true}
    - name: read
      mcp: {url: "http://127.0.0.1:8300/mcp", tool: read, readOnly: true}
  steps:
    - name: queries
      outputSchema:
        type: object
        properties:
          queries: {type: array, items: {type: string}, minItems: 1, maxItems: 3}
        required: [queries]
        additionalProperties: false
      llm:
        skill: classify
        system: You write up to three short keyword searches for a question, as JSON.
        prompt: "{{ inputs.question }}"
    - name: hits
      forEach: {items: steps.queries.output.queries, expectedItems: 2}
      mcp:
        url: http://127.0.0.1:8300/mcp
        tool: search
        arguments: {query: "{{ item }}"}
        readOnly: true
        expectedLatency: 100ms
      cache: {ttl: 10m}
    - name: answer
      llm:
        skill: write
        tools: [search, read]
        maxTurns: 6
        system: You answer from the library. Read an article before you rely on it, and name it.
        prompt: |-
          Question: {{ inputs.question }}
          Found so far: {{ steps.hits.output }}
    - name: check
      outputSchema:
        type: object
        properties: {answered: {type: boolean}}
        required: [answered]
        additionalProperties: false
      llm:
        skill: classify
        temperature: 0
        system: You judge whether a reply answers its question and names a source, as JSON.
        prompt: |-
          Question: {{ inputs.question }}
          Reply: {{ steps.answer.output }}
    - name: note
      # Not idempotent, so it is never sent twice. It runs only for a request that asks for `note`.
      when: steps.check.output.answered
      probability: 0.9
      mcp:
        url: http://127.0.0.1:8300/mcp
        tool: save_note
        arguments: {title: "{{ inputs.question }}", text: "{{ steps.answer.output }}"}
  outputs:
    - {name: sources, value: steps.hits.output}
    - {name: answer, value: steps.answer.output}
    - {name: note, value: steps.note.output}
