# Prometheus alerting rules. For the Prometheus Operator, put `groups` under the `spec` of a PrometheusRule.
groups:
  - name: pgsched
    rules:
      - alert: PgschedHasNoLeader
        expr: absent(pgsched_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of pgsched leads, so no pod is being placed.
          description: Ask a replica's /readyz what it lacks. It is usually the database.
      - alert: PgschedIsNotReady
        expr: pgsched_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot schedule."
          description: Its /readyz says why.
      - alert: PgschedLeaderKeepsChanging
        expr: max(pgsched_leader_epoch) - min(min_over_time((pgsched_leader_epoch > 0)[30m:1m])) > 4
        labels: {severity: warning}
        annotations:
          summary: The leader has changed {{ $value }} times in 30 minutes.
          description: audit.leaders gives the cause of each change.
      - alert: PgschedCyclesAreSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(pgsched_cycle_seconds_bucket[10m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One cycle in ten takes more than 2 s.
          description: pgsched_cycle_step_seconds_total shows whether the engine or the database is slow.
      - alert: PgschedBindingsAreStuck
        expr: >-
          sum(pgsched_unsent_effects{urgency="binding"}) > 0
          and sum(rate(pgsched_effects_total{kind="Bind", outcome="done"}[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pods have been given nodes, but the API server is taking no bindings.
      - alert: PgschedBindingsAreRefused
        expr: sum(rate(pgsched_effects_total{kind="Bind", outcome="refused"}[15m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing bindings.
          description: The rows of audit.waits whose reason is bind_refused have its answers.
      - alert: PgschedPodsAreNotTried
        expr: pgsched_oldest_wait_seconds{reason="undecided"} > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some pods have neither a node nor a reason for waiting.
      - alert: PgschedConfigurationIsInvalid
        expr: pgsched_config_errors > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A ConfigMap is missing or invalid.
          description: "`pgsched status` has the error."
      - alert: PgschedPluginFails
        expr: sum by (plugin) (increase(pgsched_plugin_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The plugin {{ $labels.plugin }} raises errors.
          description: The leader's log has the traceback.
      - alert: PgschedRepairedItsState
        expr: pgsched_recent_repairs > 0
        labels: {severity: info}
        annotations:
          summary: A self-check found the database wrong, and repaired it.
          description: audit.repairs has the differences.
      - alert: PgschedBudgetIsRunningOut
        expr: >-
          pgsched_queue_budget_runs_out_timestamp_seconds > time()
          and pgsched_queue_budget_used_seconds > 0.5 * pgsched_queue_budget_seconds
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.resource }} budget of {{ $labels.queue }} will run out at
            {{ $value | humanizeTimestamp }}, before it renews.
          description: More than half is used. `pgsched queues` has the rate, and `pgsched usage` says who uses it.
      - alert: PgschedBudgetIsSpent
        expr: >-
          pgsched_queue_budget_used_seconds >= pgsched_queue_budget_seconds
          and pgsched_queue_budget_seconds > 0
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.resource }} budget of {{ $labels.queue }} is spent.
          description: Its new pods wait, or run only in idle room, until it renews or is raised in pgsched.yaml.
