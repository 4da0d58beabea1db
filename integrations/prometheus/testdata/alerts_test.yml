# For "promtool test rules". Each alert has a series that must fire it and one that must not.
rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'walchan_consumer_lag_seconds{channel="a", consumer="stuck"}', values: 0+60x30}
      - {series: 'walchan_consumer_lag_seconds{channel="a", consumer="busy"}', values: 5x30}
    alert_rule_test:
      - {eval_time: 18m, alertname: WalchanConsumerLagging, exp_alerts: []}
      - eval_time: 30m
        alertname: WalchanConsumerLagging
        exp_alerts:
          - exp_labels: {channel: a, consumer: stuck, severity: warning}
            exp_annotations: {summary: Consumer stuck of a is 30m 0s behind.}

  - interval: 1m
    input_series:
      - {series: 'walchan_size_bytes{channel="backlog"}', values: 70x10}
      - {series: 'walchan_max_bytes{channel="backlog"}', values: 100x10}
      - {series: 'walchan_oldest_segment_holder{channel="backlog", holder="consumer", consumer="c"}', values: 1x10}
      - {series: 'walchan_size_bytes{channel="retained"}', values: 95x10}
      - {series: 'walchan_max_bytes{channel="retained"}', values: 100x10}
      - {series: 'walchan_oldest_segment_holder{channel="retained", holder="retention"}', values: 1x10}
      - {series: 'walchan_size_bytes{channel="unlimited"}', values: 95x10}
      - {series: 'walchan_oldest_segment_holder{channel="unlimited", holder="no consumer"}', values: 1x10}
      - {series: 'walchan_depth_events{channel="deep"}', values: 90x10}
      - {series: 'walchan_max_events{channel="deep"}', values: 100x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: WalchanFilling
        exp_alerts:
          - exp_labels: {channel: backlog, severity: warning}
            exp_annotations: {summary: backlog is at 70% of a limit.}
          - exp_labels: {channel: deep, severity: warning}
            exp_annotations: {summary: deep is at 90% of a limit.}

  - interval: 1m
    input_series:
      - {series: 'walchan_lost_events_total{channel="sound"}', values: 0x300}
      - {series: 'walchan_lost_events_total{channel="long-ago"}', values: 9x300}
      - {series: 'walchan_lost_events_total{channel="long-ago-and-down"}', values: 9x30 _x150 9x120}
      - {series: 'walchan_lost_events_total{channel="while-down"}', values: 2x30 _x150 5x120}
      - {series: 'walchan_lost_events_total{channel="at-first-start"}', values: _x180 3x120}
    alert_rule_test:
      - eval_time: 200m
        alertname: WalchanGap
        exp_alerts:
          - exp_labels: {channel: while-down, severity: critical}
            exp_annotations: {summary: "while-down has lost events to damage: 5 in all."}
          - exp_labels: {channel: at-first-start, severity: critical}
            exp_annotations: {summary: "at-first-start has lost events to damage: 3 in all."}
      - {eval_time: 290m, alertname: WalchanGap, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'walchan_checkpoint_failures_total{channel="bad"}', values: 0+1x10}
      - {series: 'walchan_checkpoint_failures_total{channel="restarted"}', values: 4x5 0x5}
      - {series: 'walchan_dropped_events_total{channel="bad"}', values: 0+1x10}
      - {series: 'walchan_dropped_events_total{channel="good"}', values: 7x10}
      - {series: 'walchan_failed{channel="bad"}', values: 1x10}
      - {series: 'walchan_failed{channel="good"}', values: 0x10}
      - {series: 'walchan_view_damaged{channel="bad", view="v"}', values: 1x10}
      - {series: 'walchan_view_damaged{channel="good", view="v"}', values: 0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: WalchanCheckpointsFailing
        exp_alerts:
          - exp_labels: {channel: bad, severity: warning}
            exp_annotations: {summary: "Checkpoints of bad are failing, so its disk use and its start-up time grow."}
      - eval_time: 10m
        alertname: WalchanDropping
        exp_alerts:
          - exp_labels: {channel: bad, severity: warning}
            exp_annotations: {summary: bad is dropping unacknowledged events.}
      - eval_time: 10m
        alertname: WalchanFailed
        exp_alerts:
          - exp_labels: {channel: bad, severity: critical}
            exp_annotations: {summary: bad refuses writes until it is reopened.}
      - eval_time: 10m
        alertname: WalchanViewDamaged
        exp_alerts:
          - exp_labels: {channel: bad, view: v, severity: critical}
            exp_annotations: {summary: View v of bad needs a repair.}
