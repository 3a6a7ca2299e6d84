# Prometheus rules for kclguard's metrics. docs/runbook.md has an entry for each alert.
#
# The alerts that name a shard need metrics.NewShardCollector. The others do not.
# The rules come in four parts: what to edit, the pods, the shards, and the alerts.
groups:
  - name: kclguard
    # Some rules remember by reading their own last result. Keep them in one group, in this order.
    interval: 1m
    rules:
      # ---- What to edit ----

      # A fleet is all pods that agree in the labels of the first line. If another label tells
      # your staging from production, add it there. Add none that a deploy changes.
      - record: kclguard:pod
        expr: |
          max by (
            cluster, namespace, job, env, environment, stream, lease_table,
            pod, instance, metric, state, symptom, warning, shard
          ) (
            label_replace({__name__=~"kclguard_(state|problems|warnings_total|expiry_.+|retention_.+|shards?_.+)"}, "metric", "$1", "__name__", "(.+)")
            # Under Run the process exits at its failure, so only one scrape may see these.
            or label_replace(max_over_time(kclguard_state{state="failed"}[2m]), "metric", "failed_lately", "", "")
            or label_replace(max_over_time(kclguard_last_stop_timestamp_seconds[2m]), "metric", "last_stop", "", "")
          )

      # How long a shard may stand still. Raise it if a sound batch can take longer, or if the
      # consumer polls less often.
      - record: kclguard:max_still_seconds
        expr: vector(6 * 60)

      # When that becomes critical. Keep it above the one before.
      - record: kclguard:critical_still_seconds
        expr: vector(15 * 60)

      # The lag from which its growth matters. Raise it if a daily peak leaves the consumer further behind.
      - record: kclguard:max_lag_seconds
        expr: vector(10 * 60)

      # How long before records expire you must know. Raise it if nobody answers a page at night.
      - record: kclguard:expiry_notice_seconds
        expr: vector(6 * 60 * 60)

      # ---- The pods ----
      # kclguard:concerned has a series for each pod that an alert may be about, with that alert's labels.

      - record: kclguard:pods
        expr: count without (pod, instance) (max without (metric, state) (kclguard:pod{metric="kclguard_state"}))

      - record: kclguard:running
        expr: max without (metric, state) (kclguard:pod{metric="kclguard_state", state="running"} == 1)

      - record: kclguard:running_since
        expr: (kclguard:running_since or kclguard:running * time()) and kclguard:running

      # It remembers a pod for 10 minutes after its process has exited.
      - record: kclguard:locked_out_since
        expr: |
          (
            kclguard:locked_out_since
            or time() * max without (metric, state) (kclguard:pod{metric="failed_lately"} == 1)
              unless ignoring (metric, symptom) kclguard:pod{metric="last_stop", symptom!=""}
          )
          and ignoring (metric, state) max_over_time(kclguard:pod{metric="failed_lately"}[8m]) == 1
          unless ignoring (metric, state) kclguard:pod{metric="kclguard_state", state=~"running|degraded"} == 1

      # A pod that is gone no longer counts once a later one has run well for 2 minutes.
      - record: kclguard:concerned
        labels: {state: failed}
        expr: |
          kclguard:locked_out_since unless (
            kclguard:locked_out_since < ignoring (pod, instance) group_left ()
              max without (pod, instance) (kclguard:running_since <= time() - 2 * 60)
            unless ignoring (metric, state) kclguard:pod{metric="kclguard_state"}
          )

      # A stop for a stuck shard or a silent loop is routine, unless no new worker follows.
      - record: kclguard:concerned
        labels: {state: stopped}
        expr: |
          max without (metric) (
            kclguard:pod{metric="last_stop", symptom!=""} < time() - 2 * 60
            and ignoring (metric, state, symptom) kclguard:pod{metric="kclguard_state", state="failed"} == 1
          )

      - record: kclguard:concerned
        labels: {state: degraded}
        expr: |
          max without (metric) (kclguard:pod{metric="kclguard_problems"} > 0)
          or ignoring (symptom) max without (metric, state) (kclguard:pod{metric="kclguard_state", state="degraded"} == 1)

      # A new pod may have counted a warning before its first scrape, which increase() cannot see.
      - record: kclguard:concerned
        expr: |
          max without (metric) (
            increase(kclguard:pod{metric="kclguard_warnings_total"}[30m]) > 0
            or max_over_time(kclguard:pod{metric="kclguard_warnings_total"}[30m]) > 0
              unless kclguard:pod{metric="kclguard_warnings_total"} offset 30m
          )

      # ---- The shards ----

      - record: kclguard:shard_readers
        expr: sum without (metric, pod, instance) (kclguard:pod{metric="kclguard_shard_reading"})

      # A shard concerns the pods that read it. If none does, it concerns those that have.
      - record: kclguard:concerned
        expr: |
          max without (metric) (
            kclguard:pod{metric="kclguard_shard_reading"} == 1
            or kclguard:pod{metric="kclguard_shard_reading"} and ignoring (metric, pod, instance) kclguard:shard_readers == 0
          )

      - record: kclguard:shards_open
        expr: max without (metric, pod, instance) (max_over_time(kclguard:pod{metric="kclguard_shards_open"}[5m]))

      # Where the shards have series, one that two pods read counts once.
      - record: kclguard:shards_read
        expr: |
          sum without (metric, pod, instance, shard) (
            kclguard:pod{metric="kclguard_shards_reading"}
            or 1 - (kclguard:shard_readers > 1)
          )

      # A pod has come within 3 minutes, or has opened a shard for the first time.
      - record: kclguard:taking_shards
        expr: |
          count without (metric, pod, instance, state, shard) (
            kclguard:pod{metric=~"kclguard_state|kclguard_shard_reading"}
            unless kclguard:pod{metric=~"kclguard_state|kclguard_shard_reading"} offset 3m
          )

      # The Go KCL takes one shard at each sync. So after a deploy, one that was well may wait for its turn.
      - record: kclguard:shard_waits
        expr: |
          kclguard:shard_moved and ignoring (shard) kclguard:taking_shards
          unless kclguard:shard_readers > 0
          unless kclguard:shard_still_since

      # When any pod last moved the shard. This outlasts the pod. A shard is forgotten once it is finished,
      # or no pod knows it and yet all are read, or the consumer has been gone for a day.
      - record: kclguard:shard_moved
        expr: |
          (
            0 * kclguard:shard_waits + time()
            or max without (metric, pod, instance) (kclguard:pod{metric="kclguard_shard_moved_timestamp_seconds"} or kclguard:shard_moved)
            or 0 * kclguard:shard_readers + time()
          )
          unless ignoring (metric, pod, instance) kclguard:pod{metric="kclguard_shard_finished"}
          unless (
            kclguard:shard_moved unless kclguard:shard_readers
            and ignoring (shard) kclguard:shards_read >= (kclguard:shards_open > 0)
          )
          and ignoring (shard) max_over_time(kclguard:pods[1d])

      # Its reader knows best. While it has none, the last position stands.
      - record: kclguard:shard_position
        expr: |
          (
            max without (metric, pod, instance) (
              kclguard:pod{metric="kclguard_shard_position_timestamp_seconds"}
              and ignoring (metric) kclguard:pod{metric="kclguard_shard_reading"} == 1
            )
            or kclguard:shard_position
            or max without (metric, pod, instance) (kclguard:pod{metric="kclguard_shard_position_timestamp_seconds"})
          )
          and kclguard:shard_moved

      - record: kclguard:shard_is_still
        expr: time() - kclguard:shard_moved > scalar(kclguard:max_still_seconds)

      # A new pod may move the shard once, and then hang on the same record. So a standstill ends
      # only when the shard has caught up, or keeps moving, or has not been still for 10 minutes.
      - record: kclguard:shard_still_since
        expr: |
          (kclguard:shard_still_since or kclguard:shard_moved and kclguard:shard_is_still)
          and kclguard:shard_moved
          and count_over_time(kclguard:shard_is_still[10m])
          unless time() - kclguard:shard_position < scalar(kclguard:max_still_seconds)
          unless changes(kclguard:shard_moved[5m]) >= 4

      - record: kclguard:shard_lag_seconds
        expr: time() - kclguard:shard_position and kclguard:shard_readers > 0 unless kclguard:shard_is_still

      - record: kclguard:shard_expiry
        expr: |
          kclguard:shard_position + ignoring (shard) group_left ()
            max without (metric, pod, instance) (max_over_time(kclguard:pod{metric="kclguard_retention_seconds"}[1h]))

      # A new pod knows of no problem at first. So once records are at risk, the shards' positions decide.
      - record: kclguard:expiring_at
        expr: |
          min without (metric, pod, instance, shard) (
            kclguard:pod{metric="kclguard_expiry_timestamp_seconds"}
            or kclguard:shard_expiry and kclguard:shard_still_since
            or kclguard:shard_expiry and ignoring (shard) kclguard:expiring_at
          ) < time() + scalar(kclguard:expiry_notice_seconds)

      # ---- The alerts ----
      # None has a pod among its labels, so that it goes on when the pod is replaced. Its description names them.

      - alert: KinesisConsumerLockedOut
        expr: max without (pod, instance) (kclguard:concerned{state="failed"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) is locked out, and has been stopped.
          description: &pods >-
            {{- $match := "" -}}
            {{- range $name, $value := $labels }}{{ $match = printf "%s%s=%q," $match $name $value }}{{ end -}}
            Pods:
            {{- range printf "kclguard:concerned{%s}" $match | query | sortByLabel "pod" }} {{ or .Labels.pod .Labels.instance }}
            {{- else }} none{{ end -}}
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumerlockedout

      - alert: KinesisWorkerStopped
        expr: max without (pod, instance) (kclguard:concerned{state="stopped"})
        labels:
          severity: critical
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) was stopped for a stuck shard or its silence, and no new one has followed.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisworkerstopped

      - alert: KinesisShardStandsStill
        expr: time() - kclguard:shard_still_since
        labels:
          severity: warning
        annotations: &standsStill
          summary: Shard {{ $labels.shard }} of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) has stood still for {{ $value | humanizeDuration }}.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisshardstandsstill

      - alert: KinesisShardStandsStill
        expr: time() - kclguard:shard_still_since > scalar(kclguard:critical_still_seconds)
        labels:
          severity: critical
        annotations: *standsStill

      # A lag saws up and down with each batch and burst, so this compares its lows. The last line
      # leaves out a shard that catches up after an outage.
      - alert: KinesisShardFallsBehind
        expr: |
          max_over_time(kclguard:shard_lag_seconds[10m]) > scalar(kclguard:max_lag_seconds)
          and kclguard:shard_moved unless kclguard:shard_still_since
          and min_over_time(kclguard:shard_lag_seconds[20m]) > min_over_time(kclguard:shard_lag_seconds[20m] offset 20m) + 30
          and min_over_time(kclguard:shard_lag_seconds[10m]) > min_over_time(kclguard:shard_lag_seconds[20m])
        labels:
          severity: warning
        annotations:
          summary: Shard {{ $labels.shard }} of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) is {{ $value | humanizeDuration }} behind, and falls further behind.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisshardfallsbehind

      - alert: KinesisConsumerHasSymptom
        expr: max without (pod, instance) (kclguard:concerned{state="degraded", symptom!=""})
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) has the symptom {{ $labels.symptom }}.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumerhassymptom

      - alert: KinesisConsumerDegraded
        expr: max without (pod, instance) (kclguard:concerned{state="degraded", symptom=""})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) has been degraded for 15 minutes.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumerdegraded

      # A fleet that is still gaining shards is left alone.
      - alert: KinesisShardsUnread
        expr: kclguard:shards_read < kclguard:shards_open unless kclguard:shards_read > kclguard:shards_read offset 5m
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: The workers of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) together read fewer shards than are open.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisshardsunread

      # It waits out a hand-over, in which both pods count as readers.
      - alert: KinesisShardReadTwice
        expr: max without (pod, instance) (kclguard:shard_readers) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Shard {{ $labels.shard }} of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) is read by {{ $value }} pods.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisshardreadtwice

      - alert: KinesisConsumerGone
        expr: max_over_time(kclguard:pods[1d]) unless kclguard:pods
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) is left.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumergone

      - alert: KinesisRecordsExpiring
        expr: kclguard:expiring_at
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Unread records of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) begin to expire at {{ $value | humanizeTimestamp }}.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisrecordsexpiring

      - alert: KinesisRecordsSkipped
        expr: max without (pod, instance) (kclguard:concerned{warning="skipped_records"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) has opened a shard ahead of its position, and may have skipped records.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisrecordsskipped

      - alert: KinesisRecordsRepeated
        expr: max without (pod, instance) (kclguard:concerned{warning=~"replayed_records|second_reader"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.lease_table $labels.job }}) may process records twice ({{ $labels.warning }}).
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisrecordsrepeated
