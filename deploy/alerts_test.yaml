# make test-alerts runs these, and then incidents_test.go, which has the series of real guards.
# Each value stands for a minute.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy fleet with a standby
    interval: 1m
    input_series:
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="running"}', values: 1x120}
      - {series: 'kclguard_shards_reading{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app"}', values: 4x120}
      - {series: 'kclguard_shards_open{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app"}', values: 4x120}
      - {series: 'kclguard_state{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app",state="running"}', values: 1x120}
      - {series: 'kclguard_shards_reading{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app"}', values: 0x120}
      - {series: 'kclguard_shards_open{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app"}', values: 4x120}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[120m])
        eval_time: 120m
        exp_samples: []

  - name: a worker that takes 100 shards one by one
    interval: 1m
    input_series:
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="running"}', values: 1x120}
      - {series: 'kclguard_shards_reading{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app"}', values: 0+1x100 100x20}
      - {series: 'kclguard_shards_open{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app"}', values: 0 100x120}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[120m])
        eval_time: 120m
        exp_samples: []

  - name: a pod with 60 shards that is replaced
    interval: 1m
    input_series:
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="running"}', values: 1x30 stale}
      - {series: 'kclguard_shards_reading{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app"}', values: 60x30 stale}
      - {series: 'kclguard_shards_open{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app"}', values: 60x30 stale}
      - {series: 'kclguard_state{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app",state="running"}', values: _x33 1x90}
      - {series: 'kclguard_shards_reading{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app"}', values: _x33 0+1x60 60x30}
      - {series: 'kclguard_shards_open{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app"}', values: _x33 60x90}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[120m])
        eval_time: 120m
        exp_samples: []

  - name: a restart for a stuck shard, and a short denial
    interval: 1m
    input_series:
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="failed"}', values: 0x9 1 0x50}
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="running"}', values: 1x9 0 1x9 0x4 1x35}
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="degraded"}', values: 0x20 1x4 0x35}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[60m])
        eval_time: 60m
        exp_samples: []

  - name: a lock-out beside a healthy peer and a healthy staging
    interval: 1m
    input_series:
      - {series: 'kclguard_state{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app",state="running"}', values: 1x120}
      - {series: 'kclguard_shards_reading{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app"}', values: 4x120}
      - {series: 'kclguard_shards_open{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app"}', values: 4x120}
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="failed"}', values: 0x9 1x20 0x30}
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="running"}', values: 1x9 0x20 1x30}
      - {series: 'kclguard_state{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app",state="running"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="KinesisConsumerLockedOut", namespace="prod"}', value: 1}
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: []

  - name: a process that exits at its lock-out
    interval: 1m
    input_series:
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="failed"}', values: 0x9 1 stale}
      - {series: 'kclguard_state{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app",state="running"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="KinesisConsumerLockedOut", namespace="prod"}', value: 1}

  - name: a lock-out beside a namesake in another cluster
    interval: 1m
    input_series:
      - {series: 'kclguard_state{cluster="east",pod="a",instance="a:8081",stream="orders",state="failed"}', values: 1x20}
      - {series: 'kclguard_state{cluster="west",pod="a",instance="a:8081",stream="orders",state="running"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="KinesisConsumerLockedOut", cluster="east"}', value: 1}

  - name: degraded for long
    interval: 1m
    input_series:
      - {series: 'kclguard_state{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app",state="running"}', values: 1x120}
      - {series: 'kclguard_shards_reading{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app"}', values: 4x120}
      - {series: 'kclguard_shards_open{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app"}', values: 4x120}
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="degraded"}', values: 0x9 1x50}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 26m
        exp_samples:
          - {labels: '{alertname="KinesisConsumerDegraded", namespace="prod"}', value: 1}

  - name: a gap, though each worker says running
    interval: 1m
    input_series:
      - {series: 'kclguard_state{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app",state="running"}', values: 1x120}
      - {series: 'kclguard_shards_reading{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app"}', values: 4x120}
      - {series: 'kclguard_shards_open{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app"}', values: 4x120}
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="running"}', values: 1x60}
      - {series: 'kclguard_shards_reading{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app"}', values: 2x60}
      - {series: 'kclguard_shards_open{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app"}', values: 4x60}
      - {series: 'kclguard_state{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app",state="running"}', values: 1x60}
      - {series: 'kclguard_shards_reading{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app"}', values: 1x60}
      - {series: 'kclguard_shards_open{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app"}', values: 4x60}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KinesisShardsUnread", namespace="prod"}', value: 1}

  - name: every pod is gone, and staging is not
    interval: 1m
    input_series:
      - {series: 'kclguard_state{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app",state="running"}', values: 1x120}
      - {series: 'kclguard_shards_reading{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app"}', values: 4x120}
      - {series: 'kclguard_shards_open{namespace="staging",pod="s",instance="s:8081",stream="orders",lease_table="app"}', values: 4x120}
      - {series: 'kclguard_state{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",state="running"}', values: 1x10 stale}
      - {series: 'kclguard_state{namespace="prod",pod="b",instance="b:8081",stream="orders",lease_table="app",state="running"}', values: 1x10 stale}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples: []
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="KinesisConsumerGone", namespace="prod"}', value: 1}
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - {labels: '{alertname="KinesisConsumerGone", namespace="prod"}', value: 1}

  - name: records that expire at 7 hours
    interval: 1m
    input_series:
      - {series: 'kclguard_expiry_timestamp_seconds{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app"}', values: 25200x120}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples: []
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="KinesisRecordsExpiring", namespace="prod"}', value: 1}

  - name: skipped records
    interval: 1m
    input_series:
      - {series: 'kclguard_warnings_total{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",warning="skipped_records"}', values: 0x9 1x60}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="KinesisRecordsSkipped", namespace="prod"}', value: 1}
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: a page names its symptom and its pods, whatever other labels they have
    interval: 1m
    input_series:
      - {series: 'kclguard_problems{namespace="prod",pod="a",instance="a:8081",version="1",stream="orders",lease_table="app",symptom="hung"}', values: 1x10}
      - {series: 'kclguard_problems{namespace="prod",pod="b",instance="b:8081",version="1",stream="orders",lease_table="app",symptom="hung"}', values: 0x10}
      - {series: 'kclguard_problems{namespace="prod",pod="c",instance="c:8081",version="2",stream="orders",lease_table="app",symptom="hung"}', values: 2x10}
    alert_rule_test:
      - alertname: KinesisConsumerHasSymptom
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: prod, stream: orders, lease_table: app, state: degraded, symptom: hung, severity: warning}
            exp_annotations:
              summary: A worker of stream orders (app) has the symptom hung.
              description: "Pods: a c"
              runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumerhassymptom

  - name: a shard's page names the instance where there is no pod
    interval: 1m
    input_series:
      - {series: 'kclguard_state{instance="a:8081",stream="orders",lease_table="app",state="running"}', values: 1x10}
      - {series: 'kclguard_shard_reading{instance="a:8081",stream="orders",lease_table="app",shard="s0"}', values: 1x10}
    alert_rule_test:
      - alertname: KinesisShardStandsStill
        eval_time: 8m
        exp_alerts:
          - exp_labels: {stream: orders, lease_table: app, shard: s0, severity: critical}
            exp_annotations:
              summary: Shard s0 of stream orders (app) stood still for the last 8m 0s.
              description: "Pods: a:8081"
              runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisshardstandsstill

  - name: a page about several shards names them
    interval: 1m
    input_series:
      - {series: 'kclguard_shard_moved_timestamp_seconds{instance="watch:9464",stream="orders",lease_table="store",application="audit",shard="s0"}', values: 0x10}
      - {series: 'kclguard_shard_moved_timestamp_seconds{instance="watch:9464",stream="orders",lease_table="store",application="audit",shard="s1"}', values: 30x10}
      - {series: 'kclguard_shard_moved_timestamp_seconds{instance="watch:9464",stream="orders",lease_table="store",application="audit",shard="s2"}', values: 0+60x10}
    alert_rule_test:
      - alertname: KinesisShardStandsStill
        eval_time: 8m
        exp_alerts:
          - exp_labels: {stream: orders, lease_table: store, application: audit, shard: several, severity: critical}
            exp_annotations:
              summary: Several shards of stream orders (audit) stood still for the last 8m 0s.
              description: "The worst shards: s0 s1. Pods: none"
              runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisshardstandsstill

  - name: a watch that is gone, and one that has never seen its consumer
    interval: 1m
    input_series:
      - {series: 'kclguard_watch_last_success_timestamp_seconds{instance="a:9464",stream="orders",lease_table="app"}', values: 0+60x10 stale}
      - {series: 'kclguard_watch_last_success_timestamp_seconds{instance="b:9464",stream="orders",lease_table="typo"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname, lease_table) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="KinesisWatchBlind", lease_table="app"}', value: 1}
          - {labels: '{alertname="KinesisWatchBlind", lease_table="typo"}', value: 1}

  - name: a new pod that has skipped records before its first scrape
    interval: 1m
    input_series:
      - {series: 'kclguard_warnings_total{namespace="prod",pod="a",instance="a:8081",stream="orders",lease_table="app",warning="skipped_records"}', values: _x40 1x60}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 43m
        exp_samples:
          - {labels: '{alertname="KinesisRecordsSkipped", namespace="prod"}', value: 1}
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 75m
        exp_samples: []
