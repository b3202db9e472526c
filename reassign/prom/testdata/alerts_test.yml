# Unit tests, for promtool, of the alert rules in docs/monitoring.md. Each case lists all
# the alerts that fire at a time, so it also shows that the others keep quiet.
rule_files: [alerts.yml]
tests:
  - name: one instance rests, one stands by, and a short stall and short alerts pass
    interval: 1m
    input_series:
      - {series: 'kmove_autopilot_state{job="k",instance="a",state="resting"}', values: 1x120}
      - {series: 'kmove_autopilot_state{job="k",instance="b",state="resting"}', values: 0x120}
      - {series: 'kmove_autopilot_state{job="k",instance="b",state="standby"}', values: 1x120}
      - {series: 'kmove_autopilot_dry_run{job="k",instance="a"}', values: 0x120}
      - {series: 'kmove_autopilot_dry_run{job="k",instance="b"}', values: 0x120}
      - {series: 'kmove_autopilot_last_good_pass_timestamp_seconds{job="k",instance="a"}', values: 0+60x120}
      - {series: 'kmove_autopilot_last_good_pass_timestamp_seconds{job="k",instance="b"}', values: _x59 0x2 3780+60x57}
      - {series: 'kmove_autopilot_alerts{job="k",instance="a",kind="disk"}', values: 1x8 0x111}
      - {series: 'kmove_autopilot_alerts{job="k",instance="a",kind="failing"}', values: 1x50 0x69}
      - {series: 'kmove_run_longest_stall_seconds{job="k",instance="a"}', values: 0+60x14 0x105}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}

  - name: the process is gone
    interval: 1m
    input_series:
      - {series: 'kmove_autopilot_state{job="k",instance="a",state="resting"}', values: 1x9 stale}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, instance, kind, severity) (ALERTS{alertstate="firing"})', eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="KmoveAbsent",severity="warning"}', value: 1}]

  - name: the instance that acts is stuck, while another stands by
    interval: 1m
    input_series:
      - {series: 'kmove_autopilot_state{job="k",instance="a",state="resting"}', values: 1x30}
      - {series: 'kmove_autopilot_last_good_pass_timestamp_seconds{job="k",instance="a"}', values: 60x30}
      - {series: 'kmove_autopilot_last_good_pass_timestamp_seconds{job="k",instance="b"}', values: 0+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 21m, exp_samples: []}
    alert_rule_test:
      - alertname: KmoveNoGoodPass
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: k, instance: a, severity: warning}
            exp_annotations: {summary: "a is stuck, or cannot reach Kafka or its store. See /healthz."}

  - name: a pause is forgotten, and a dry run does not hide that
    interval: 1m
    input_series:
      - {series: 'kmove_autopilot_state{job="k",instance="a",state="paused"}', values: 1x60}
      - {series: 'kmove_autopilot_state{job="k",instance="a",state="resting"}', values: 0x60}
      - {series: 'kmove_autopilot_dry_run{job="k",instance="a"}', values: 0x60}
      - {series: 'kmove_autopilot_state{job="k",instance="b",state="resting"}', values: 1x60}
      - {series: 'kmove_autopilot_dry_run{job="k",instance="b"}', values: 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 59m, exp_samples: []}
      - expr: *firing
        eval_time: 60m
        exp_samples: [{labels: '{alertname="KmoveNobodyActs",severity="warning"}', value: 1}]

  - name: a rack is lost, and a broker flaps
    interval: 1m
    input_series:
      - {series: 'kmove_autopilot_state{job="k",instance="a",state="waiting"}', values: 1x60}
      - {series: 'kmove_autopilot_alerts{job="k",instance="a",kind="too-much-down"}', values: 1x60}
      - {series: 'kmove_autopilot_alerts{job="k",instance="a",kind="flapping"}', values: 2x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="KmoveDataAtRisk",kind="too-much-down",severity="critical"}', value: 1}]
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="KmoveDataAtRisk",kind="too-much-down",severity="critical"}', value: 1}
          - {labels: '{alertname="KmoveNeedsAPerson",kind="flapping",severity="warning"}', value: 1}

  - name: a change stalls
    interval: 1m
    input_series:
      - {series: 'kmove_autopilot_state{job="k",instance="a",state="working"}', values: 1x20}
      - {series: 'kmove_run_longest_stall_seconds{job="k",instance="a"}', values: 0+60x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="KmoveRunStalled",instance="a",severity="warning"}', value: 1}]
