# Alerts to start from. The thresholds suit an agent that is normally seconds behind.
groups:
  - name: walchan
    rules:
      - alert: WalchanConsumerLagging
        expr: walchan_consumer_lag_seconds > 15 * 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Consumer {{ $labels.consumer }} of {{ $labels.channel }} is {{ $value | humanizeDuration }} behind."

      # Events may fill only 72% of MaxBytes once a channel has views. What retention
      # keeps is no danger, since it yields to puts.
      - alert: WalchanFilling
        expr: >
          walchan_size_bytes / walchan_max_bytes > 0.6
            and ignoring (holder, consumer) walchan_oldest_segment_holder{holder=~"consumer|no consumer|reader"}
          or walchan_depth_events / walchan_max_events > 0.6
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.channel }} is at {{ $value | humanizePercentage }} of a limit."

      # Damage is mostly found just after a start, before the first scrape, so this
      # also fires for a series that is new and not zero. It lasts for an hour.
      - alert: WalchanGap
        expr: >
          walchan_lost_events_total > last_over_time(walchan_lost_events_total[1d] offset 1h)
          or walchan_lost_events_total > 0 unless last_over_time(walchan_lost_events_total[1d] offset 1h)
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.channel }} has lost events to damage: {{ $value }} in all."

      - alert: WalchanDropping
        expr: increase(walchan_dropped_events_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.channel }} is dropping unacknowledged events."

      - alert: WalchanCheckpointsFailing
        expr: increase(walchan_checkpoint_failures_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Checkpoints of {{ $labels.channel }} are failing, so its disk use and its start-up time grow."

      - alert: WalchanFailed
        expr: walchan_failed == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.channel }} refuses writes until it is reopened."

      - alert: WalchanViewDamaged
        expr: walchan_view_damaged == 1
        labels:
          severity: critical
        annotations:
          summary: "View {{ $labels.view }} of {{ $labels.channel }} needs a repair."
