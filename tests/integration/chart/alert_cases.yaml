# For `promtool test rules`. Series are sampled each minute, and each case lists every alert that fires.
rule_files: [rules.yaml]
tests:
  - name: a healthy fleet, with a short burst, callers' mistakes and a model at zero, pages nobody
    interval: 1m
    input_series:
      - {series: shunter_compiles_total, values: 1+0x60}
      - {series: 'shunter_workflows{reason="Suspended"}', values: 1+0x60}
      - {series: 'shunter_trouble{kind="ModelBackend",namespace="a",name="slow",condition="Available",reason="NoReadyReplica"}', values: 1+0x15 stale}
      - {series: 'shunter_trouble{kind="ModelBackend",namespace="a",name="slow",condition="ScalingLimited",reason="GpuBudget"}', values: 1+0x10 stale}
      - {series: 'shunter_runs_total{namespace="a",workflow="w",status="succeeded",tier="normal"}', values: 0+100x60}
      - series: shunter_runs_total{namespace="a",workflow="w",status="succeeded",tier="large=busy"}
        values: 0+500x10 5000+0x50
      - series: shunter_runs_total{namespace="a",workflow="w",status="failed",code="tool_failed",tier="normal"}
        values: 0+2x60
      - series: shunter_runs_total{namespace="a",workflow="w",status="failed",code="context_length_exceeded",tier="normal"}
        values: 0+50x60
      - {series: 'shunter_requests_rejected_total{namespace="a",code="invalid_input"}', values: 0+50x60}
      - {series: 'shunter_requests_rejected_total{namespace="a",code="overloaded"}', values: 0+50x4 200+0x56}
      - {series: 'shunter_backend_replicas{namespace="a",backend="asleep"}', values: 0+0x60}
      - {series: 'shunter_backend_ready_replicas{namespace="a",backend="asleep"}', values: 0+0x60}
      - {series: 'shunter_backend_replicas{namespace="a",backend="slow"}', values: 1+0x60}
      - {series: 'shunter_backend_ready_replicas{namespace="a",backend="slow"}', values: 0+0x15 1+0x45}
      - {series: 'shunter_backend_load_known{namespace="a",backend="gateway"}', values: 0+0x60}
      - {series: 'shunter_promise_broken{namespace="a",workflow="w",step="s"}', values: 0+0x60}
      # Losses from before the hour, and then a restart.
      - {series: 'shunter_trajectories_dropped_total{namespace="a",reason="spool_full"}', values: 7+0x30 0+0x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: lasting trouble fires each alert, once for all routers
    interval: 1m
    input_series:
      - {series: shunter_compiles_total, values: 1+0x20}
      - {series: 'shunter_trouble{kind="AgentWorkflow",namespace="a",name="w",condition="Ready",reason="Infeasible"}', values: 1+0x60}
      - {series: 'shunter_trouble{kind="ModelBackend",namespace="a",name="large",condition="Available",reason="NoReadyReplica"}', values: 1+0x60}
      - {series: 'shunter_trouble{kind="ModelBackend",namespace="a",name="small",condition="Available",reason="CallsFailing"}', values: 1+0x60}
      - {series: 'shunter_trouble{kind="ModelBackend",namespace="a",name="large",condition="ScalingLimited",reason="GpuBudget"}', values: 1+0x60}
      - {series: 'shunter_trouble{kind="Profile",namespace="a",name="p",condition="Stale",reason="ModelChanged"}', values: 1+0x60}
      - {series: 'shunter_trouble{kind="Profile",namespace="a",name="q",condition="Drifted",reason="LiveFiguresDiffer"}', values: 1+0x60}
      - series: shunter_runs_total{namespace="a",workflow="w",pod="1",status="succeeded",tier="large=down"}
        values: 0+100x60
      - series: shunter_runs_total{namespace="a",workflow="w",pod="2",status="failed",code="backend_failed",tier="normal"}
        values: 0+10x60
      - {series: 'shunter_requests_rejected_total{namespace="a",pod="1",code="overloaded"}', values: 0+5x60}
      - {series: 'shunter_requests_rejected_total{namespace="a",pod="2",code="overloaded"}', values: 0+5x60}
      - {series: 'shunter_backend_replicas{namespace="a",backend="large"}', values: 2+0x60}
      - {series: 'shunter_backend_ready_replicas{namespace="a",backend="large"}', values: 0+0x60}
      - {series: 'shunter_backend_load_known{namespace="a",backend="large"}', values: 0+0x60}
      - {series: 'shunter_promise_broken{namespace="a",workflow="w",step="s"}', values: 0+0x39 1+0x20}
      - {series: 'shunter_promise_broken{namespace="a",workflow="w",step="s",pod="1"}', values: 0+0x39 1+0x20}
      - {series: 'shunter_promise_broken{namespace="a",workflow="w",step="t",pod="1"}', values: 0+0x60}
      - {series: 'shunter_quota_refusals_total{namespace="a",owner="m",grant="g"}', values: 0+9x60}
      - {series: 'shunter_quota_refusals_total{namespace="b",owner="m",grant="g"}', values: 0+0x37 5+0x22}
      - {series: 'shunter_quota_used{namespace="a",owner="m",grant="g",quota="spend"}', values: 95+0x60}
      - {series: 'shunter_quota_limit{namespace="a",owner="m",grant="g",quota="spend"}', values: 100+0x60}
      - {series: 'shunter_quota_used{namespace="b",owner="m",grant="g",quota="tokens"}', values: 95+0x60}
      - {series: 'shunter_quota_limit{namespace="b",owner="m",grant="g",quota="tokens"}', values: 100+0x60}
      - {series: 'shunter_trajectories_dropped_total{namespace="a",pod="1",reason="spool_full"}', values: 0+9x60}
      - {series: 'shunter_trajectories_dropped_total{namespace="a",pod="2",reason="spool_full"}', values: 0+9x60}
      - {series: 'shunter_quality_unverified{namespace="a",workflow="w"}', values: 1+0x60}
      - {series: 'shunter_trajectories_dropped_total{namespace="a",pod="2",reason="too_large"}', values: 0+0x38 1+0x21}
      - {series: 'shunter_trajectories_dropped_total{namespace="a",pod="2",reason="rejected"}', values: 0+0x9 1+0x50}
    promql_expr_test:
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="ShunterRunsFailing",namespace="a",workflow="w"}'}
          - {value: 1, labels: '{alertname="ShunterRequestsRefused",namespace="a",code="overloaded"}'}
          - {value: 1, labels: '{alertname="ShunterControllerDown"}'}
          - {value: 1, labels: '{alertname="ShunterBackendHasNoReplica",namespace="a",backend="large"}'}
          - {value: 1, labels: '{alertname="ShunterLoadUnknown",namespace="a",backend="large"}'}
          - {value: 1, labels: '{alertname="ShunterDegraded",namespace="a",workflow="w"}'}
          - {value: 1, labels: '{alertname="ShunterWorkflowNotReady",namespace="a",name="w",reason="Infeasible"}'}
          - {value: 1, labels: '{alertname="ShunterBackendUnavailable",namespace="a",name="small"}'}
          - {value: 1, labels: '{alertname="ShunterGpuBudgetReached",namespace="a",name="large"}'}
          - {value: 1, labels: '{alertname="ShunterProfileOutOfDate",namespace="a",name="p",condition="Stale"}'}
          - {value: 1, labels: '{alertname="ShunterProfileOutOfDate",namespace="a",name="q",condition="Drifted"}'}
          - {value: 1, labels: '{alertname="ShunterQualityUnverified",namespace="a",workflow="w"}'}
          - {value: 1, labels: '{alertname="ShunterQuotaReached",namespace="a",owner="m",grant="g"}'}
          - {value: 1, labels: '{alertname="ShunterSpendNearLimit",namespace="a",owner="m",grant="g"}'}
          - {value: 1, labels: '{alertname="ShunterPromiseBroken",namespace="a",workflow="w",step="s"}'}
          - {value: 1, labels: '{alertname="ShunterTrajectoriesDropped",namespace="a",reason="spool_full"}'}
          - {value: 1, labels: '{alertname="ShunterTrajectoriesDropped",namespace="a",reason="too_large"}'}
