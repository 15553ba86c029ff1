groups:
  - name: shunter
    rules:
      - alert: ShunterRunsFailing
        # Callers' own mistakes, and callers that left, are not counted.
        expr: |
          sum by (namespace, workflow) (rate(shunter_runs_total{
            status="failed", code!~"missing_input|invalid_input|context_length_exceeded"
          }[5m]))
          > 0.05 * sum by (namespace, workflow) (rate(shunter_runs_total[5m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of the runs of {{ $labels.namespace }}/{{ $labels.workflow }} fail.
          description: The code label of shunter_runs_total and the sidecars' logs give the cause.

      - alert: ShunterRequestsRefused
        expr: |
          sum by (namespace, code) (rate(shunter_requests_rejected_total{
            code=~"overloaded|backend_unavailable|workflow_not_ready"
          }[2m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Routers in {{ $labels.namespace }} keep refusing requests as {{ $labels.code }}.
          description: Run shunter status -n {{ $labels.namespace }}, and look at maxReplicas and the GPU budget.

      - alert: ShunterControllerDown
        expr: absent(shunter_compiles_total)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No controller of Shunter's leads, or the leader is not being scraped.
          description: While it is down routers serve on, but nothing is scaled and no edit applies.

      - alert: ShunterBackendHasNoReplica
        expr: |
          max by (namespace, backend) (shunter_backend_ready_replicas) == 0
          and max by (namespace, backend) (shunter_backend_replicas) > 0
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.namespace }}/{{ $labels.backend }} is ready.
          description: Its pods cannot be scheduled, or do not finish loading.

      - alert: ShunterLoadUnknown
        expr: |
          max by (namespace, backend) (shunter_backend_load_known) == 0
          and max by (namespace, backend) (shunter_backend_replicas) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The load of {{ $labels.namespace }}/{{ $labels.backend }} is unknown, so it cannot shrink.
          description: Its LoadKnown condition names the query or URL that fails.

      - alert: ShunterDegraded
        expr: |
          sum by (namespace, workflow) (rate(shunter_runs_total{tier!="normal"}[5m]))
          > 0.5 * sum by (namespace, workflow) (rate(shunter_runs_total[5m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Most runs of {{ $labels.namespace }}/{{ $labels.workflow }} are under pressure.
          description: Scaling has not caught up, or a backend is down. Run shunter status -n {{ $labels.namespace }}.

      - alert: ShunterWorkflowNotReady
        expr: max by (namespace, name, reason) (shunter_trouble{kind="AgentWorkflow", condition="Ready"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Workflow {{ $labels.namespace }}/{{ $labels.name }} is not ready, for the reason {{ $labels.reason }}.
          description: It serves its last good plan, if it has one. Run shunter doctor -n {{ $labels.namespace }}.

      - alert: ShunterBackendUnavailable
        # Loading a model takes minutes. A scaled backend with no ready replica has an alert of its own.
        expr: |
          max by (namespace, name) (shunter_trouble{kind="ModelBackend", condition="Available"})
          unless on (namespace, name)
          label_replace(shunter_backend_ready_replicas == 0, "name", "$1", "backend", "(.*)")
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Backend {{ $labels.namespace }}/{{ $labels.name }} cannot take calls.
          description: Its Available condition says why. Run shunter doctor -n {{ $labels.namespace }}.

      - alert: ShunterProfileOutOfDate
        expr: max by (namespace, name, condition) (shunter_trouble{kind="Profile", condition=~"Stale|Drifted"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Profile {{ $labels.namespace }}/{{ $labels.name }} is {{ $labels.condition }}.
          description: Plans rest on figures that no longer hold, or on none. Run shunter profile again.

      - alert: ShunterGpuBudgetReached
        expr: max by (namespace, name) (shunter_trouble{kind="ModelBackend", reason="GpuBudget"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The GPU budget keeps {{ $labels.namespace }}/{{ $labels.name }} below its demand.
          description: Raise the chart's scaling.gpuBudget, or lower another backend's minReplicas.

      - alert: ShunterPromiseBroken
        # The controller and the routers all report it, so it fires while either is down.
        expr: max by (namespace, workflow, step) (shunter_promise_broken) > 0
        labels: {severity: warning}
        annotations:
          summary: Step {{ $labels.step }} of {{ $labels.namespace }}/{{ $labels.workflow }} broke its promise.
          description: It is back on its reference, and costs more. Run shunter status -n {{ $labels.namespace }}.

      - alert: ShunterQualityUnverified
        expr: max by (namespace, workflow) (shunter_quality_unverified) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No current figures bear out the minQuality of {{ $labels.namespace }}/{{ $labels.workflow }}.
          description: A model has changed, or its Profile is missing or too old. Run shunter profile.

      - alert: ShunterQuotaReached
        expr: sum by (namespace, owner, grant) (rate(shunter_quota_refusals_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls of {{ $labels.namespace }} are over its quota in {{ $labels.owner }}/{{ $labels.grant }}.
          description: They are refused, or moved to cheaper backends. Run shunter status -n {{ $labels.owner }}.

      - alert: ShunterSpendNearLimit
        expr: >-
          max by (namespace, owner, grant) (shunter_quota_used{quota="spend"} / shunter_quota_limit{quota="spend"}) > 0.9
        labels: {severity: warning}
        annotations:
          summary: Namespace {{ $labels.namespace }} has spent over 90% of its limit in {{ $labels.owner }}/{{ $labels.grant }}.
          description: At the limit, its calls are refused until the period ends. Run shunter costs -n {{ $labels.namespace }}.

      - alert: ShunterTrajectoriesDropped
        # It does not wait: what is dropped is gone, even if it happens once.
        expr: sum by (namespace, reason) (rate(shunter_trajectories_dropped_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Routers in {{ $labels.namespace }} are losing trajectories, for the reason {{ $labels.reason }}.
          description: Runs are served but not recorded. See that the collector is up, and read the sidecars' logs.
