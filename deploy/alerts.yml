# Prometheus alert rules. They expect the scrape job to be named summaryctl.
# A standby reports the same figures as the active process, hence "without (instance)".
groups:
  - name: summaryctl
    rules:
      - alert: SummaryctlDown
        expr: absent(up{job="summaryctl"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No summaryctl run is up
          description: Summaries are stale and nothing trims the outboxes. Start it.

      - alert: SummaryctlCannotReachDatabase
        expr: summaryctl_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its database"
          description: Run summaryctl doctor.

      - alert: SummaryctlNotReady
        expr: summaryctl_ready == 0 and summaryctl_up == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reads its database but cannot work"
          description: NATS is away, or the database is a standby. Its log says which.

      - alert: SummaryctlNoProducer
        expr: max without (instance) (summaryctl_producer_running) == 0 and on (job) summaryctl_summary_state
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No process is producing batches
          description: Summaries are stale and nothing trims the outboxes. Start a run without --only consumer.

      - alert: SummaryStuck
        expr: max without (instance) (summaryctl_summary_state{state=~"failing|broken"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.summary }} is {{ $labels.state }}"
          description: summaryctl status and summaryctl exceptions say why. It heals once the cause is removed.

      - alert: SummaryDegraded
        expr: max without (instance) (summaryctl_summary_held_keys) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.summary }} holds {{ $value }} of its keys"
          description: Their rows stay as they last were, and the other keys go on. summaryctl exceptions lists them. Each heals once its rows are corrected.

      - alert: SummaryStalled
        expr: max without (instance) (summaryctl_summary_stalled) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.summary }} does not advance: {{ $labels.cause }}"
          description: summaryctl status says what holds it up. It goes on once the cause is removed.

      # A recomputed summary lags by up to its interval, so exclude those that run less often than this.
      - alert: SummaryLagging
        expr: |
          max without (instance) (summaryctl_summary_lag_seconds) > 600
          unless ignoring (state) max without (instance) (summaryctl_summary_state{state="paused"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.summary }} is {{ $value | humanizeDuration }} behind"
          description: Run summaryctl status and summaryctl doctor.

      - alert: SummaryPaused
        expr: max without (instance) (summaryctl_summary_state{state="paused"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.summary }} has been paused for an hour"
          description: Run summaryctl resume, or SELECT summaryctl.resume_capture() if capture is suspended.

      - alert: SummaryRebuildingOften
        expr: max without (instance) (increase(summaryctl_summary_rebuilds_total[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.summary }} was rebuilt more than ten times in an hour"
          description: The log of summaryctl run gives the reason for each rebuild.

      # Half of the default outbox.max_bytes.
      - alert: OutboxLarge
        expr: max without (instance) (summaryctl_source_outbox_bytes) > 2 * 1024 ^ 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The outbox of {{ $labels.source }} holds {{ $value | humanize1024 }}B"
          description: A summary is paused or behind, or a long transaction holds up vacuum. Run summaryctl doctor.
