# Prometheus rules for the metrics of a guard, and for those of kclguard watch. docs/runbook.md has an entry for each alert.
#
# A consumer is all series that agree in the labels of the lists that begin with "cluster". If another label
# tells your staging from production, add it to each of those lists. Add none that a deploy changes.
#
# A rule reads only rules above it. No alert has a pod among its labels, so that it goes on when the pod is replaced.
groups:
  - name: kclguard-pods
    interval: 1m
    rules:
      # ---- What to edit ----

      # How long a shard may stand still. Raise it if a sound batch can take longer, or if the
      # consumer polls less often. For kclguard watch, raise it also if checkpoints are rarer.
      - record: kclguard:max_still_seconds
        expr: vector(6 * 60)

      # The lag from which its growth matters. Raise it if a daily peak leaves the consumer further behind.
      - record: kclguard:max_lag_seconds
        expr: vector(10 * 60)

      # How long before records expire you must know. Raise it if nobody answers a page at night.
      - record: kclguard:expiry_notice_seconds
        expr: vector(6 * 60 * 60)

      # ---- The pods ----

      - record: kclguard:pods
        expr: |
          count without (pod, instance) (
            max by (cluster, namespace, job, env, environment, stream, lease_table, application, pod, instance) (kclguard_state)
          )

      # Under Run the process exits at its failure, so only one scrape may see that.
      - record: kclguard:locked_out
        expr: |
          max by (cluster, namespace, job, env, environment, stream, lease_table, application, pod, instance) (
            max_over_time(kclguard_state{state="failed"}[2m]) == 1
            unless ignoring (state, symptom) max_over_time(kclguard_last_stop_timestamp_seconds{symptom!=""}[2m])
          )

      # kclguard:concerned has a series for each pod that an alert may be about, with that alert's labels.
      # A pod that is gone stays locked out for 10 minutes, unless a new one has run well for 2.
      - record: kclguard:concerned
        labels: {state: failed}
        expr: |
          max_over_time(kclguard:locked_out[8m])
          unless on (cluster, namespace, job, env, environment, stream, lease_table, application, pod, instance)
            last_over_time(kclguard_state{state=~"running|degraded"}[10m]) == 1
          unless (
            max_over_time(kclguard:locked_out[8m])
            unless on (cluster, namespace, job, env, environment, stream, lease_table, application, pod, instance) kclguard_state
            and on (cluster, namespace, job, env, environment, stream, lease_table, application) (
              kclguard_state{state="running"} == 1
              and kclguard_state offset 2m == 1
              unless kclguard_state offset 10m == 1
            )
          )

      # A stop for a stuck shard or a silent loop is routine, unless no new worker follows.
      - record: kclguard:concerned
        labels: {state: stopped}
        expr: |
          max by (cluster, namespace, job, env, environment, stream, lease_table, application, pod, instance, symptom) (
            kclguard_last_stop_timestamp_seconds{symptom!=""} < time() - 2 * 60
            and ignoring (state, symptom) kclguard_state{state="failed"} == 1
          )

      # One of the next three alerts says why the consumer's shards have no reader.
      - record: kclguard:halted
        expr: |
          max without (pod, instance, state, symptom) (kclguard:concerned{state=~"failed|stopped"})
          or max_over_time(kclguard:pods[1d]) unless kclguard:pods

      - alert: KinesisConsumerLockedOut
        expr: max without (pod, instance) (kclguard:concerned{state="failed"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) is locked out, and has been stopped.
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
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) was stopped for a stuck shard or its silence, and no new one has followed.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisworkerstopped

      - alert: KinesisConsumerGone
        expr: max_over_time(kclguard:pods[1d]) unless kclguard:pods
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) is left.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumergone

      # It fires also if kclguard watch itself is gone.
      - alert: KinesisWatchBlind
        expr: |
          time() - max by (cluster, namespace, job, env, environment, stream, lease_table, application) (
            max_over_time(kclguard_watch_last_success_timestamp_seconds[1d])
          ) > 3 * 60
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: kclguard watch cannot see the consumer of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}), so its lag is not known.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesiswatchblind

  # These need metrics.NewShardCollector, or kclguard watch.
  - name: kclguard-shards
    interval: 1m
    rules:
      - record: kclguard:shard_readers
        expr: sum by (cluster, namespace, job, env, environment, stream, lease_table, application, shard) (kclguard_shard_reading)

      # Where the shards have series, one that two pods read counts once.
      - record: kclguard:shards_read
        expr: |
          sum without (shard) (clamp_max(kclguard:shard_readers, 1))
          or sum by (cluster, namespace, job, env, environment, stream, lease_table, application) (kclguard_shards_reading)

      - record: kclguard:shards_open
        expr: max by (cluster, namespace, job, env, environment, stream, lease_table, application) (max_over_time(kclguard_shards_open[5m]))

      # The time, for the first 2 minutes in which a shard has a reader after it had none.
      - record: kclguard:shard_taken
        expr: 0 * (kclguard:shard_readers > 0) + time() unless max_over_time(kclguard:shard_readers[2m] offset 2m) > 0

      # Its reader knows best.
      - record: kclguard:shard_position
        expr: |
          max by (cluster, namespace, job, env, environment, stream, lease_table, application, shard) (
            kclguard_shard_position_timestamp_seconds and kclguard_shard_reading == 1
          )
          or max by (cluster, namespace, job, env, environment, stream, lease_table, application, shard) (
            kclguard_shard_position_timestamp_seconds
          )

      - record: kclguard:shard_move_seen
        expr: max by (cluster, namespace, job, env, environment, stream, lease_table, application, shard) (kclguard_shard_moved_timestamp_seconds)

      # When the shard last moved, or was first taken. A guard knows only its own shards, so this outlasts its pod
      # by a day. kclguard watch knows them all, so one that it leaves out is soon forgotten.
      - record: kclguard:shard_moved
        expr: |
          (
            (max_over_time(kclguard:shard_move_seen[1d]) or min_over_time(kclguard:shard_taken[1d]))
              and ignoring (shard) max_over_time(kclguard:pods[1d])
            or max_over_time(kclguard:shard_move_seen[3m])
          )
          unless on (cluster, namespace, job, env, environment, stream, lease_table, application, shard) max_over_time(kclguard_shard_finished[1d])

      # The time, while a shard with no reader is not to blame for standing still:
      # - The consumer is halted, or is taking other shards, as the Go KCL does one at each sync. But a shard
      #   that has been taken since it last moved has had its turn.
      # - No pod knows it, and yet all open shards are read. So it was finished unseen.
      - record: kclguard:shard_excused
        expr: |
          time() + 0 * (
            kclguard:shard_moved
              and ignoring (shard) (kclguard:halted or kclguard:shard_taken)
              unless kclguard:shard_readers > 0
              unless max_over_time(kclguard:shard_taken[1h]) > kclguard:shard_moved + 2 * 60
            or kclguard:shard_moved
              and ignoring (shard) kclguard:shards_read >= (kclguard:shards_open > 0)
              unless kclguard:shard_readers
          )

      - record: kclguard:shard_still_seconds
        expr: time() - (max_over_time(kclguard:shard_excused[1h]) > kclguard:shard_moved or kclguard:shard_moved)

      # A new pod may move the shard once, and then hang on the same record. So a standstill ends
      # only when the shard has caught up, or keeps moving, or has not been still for 15 minutes.
      - record: kclguard:shard_stands_still
        expr: |
          time() - kclguard:shard_moved
          and max_over_time(kclguard:shard_still_seconds[15m]) > scalar(kclguard:max_still_seconds)
          unless time() - kclguard:shard_position < scalar(kclguard:max_still_seconds)
          unless changes(kclguard:shard_moved[5m]) >= 4

      - record: kclguard:shard_lag_seconds
        expr: |
          time() - kclguard:shard_position
          unless kclguard:shard_readers == 0
          unless time() - kclguard:shard_moved > scalar(kclguard:max_still_seconds)

      # A lag saws up and down with each batch and burst, so this compares its lows. The third line
      # leaves out a shard that catches up after an outage.
      - record: kclguard:shard_falls_behind
        expr: |
          max_over_time(kclguard:shard_lag_seconds[10m]) > scalar(kclguard:max_lag_seconds)
          and min_over_time(kclguard:shard_lag_seconds[20m]) > min_over_time(kclguard:shard_lag_seconds[20m] offset 20m) + 30
          and min_over_time(kclguard:shard_lag_seconds[10m]) > min_over_time(kclguard:shard_lag_seconds[20m])
          and kclguard:shard_moved

      # The consumer has been paged, or is about to be. Most alerts of the next group then stay quiet.
      - record: kclguard:paged
        expr: |
          count without (shard) (
            kclguard:halted
            or kclguard:shard_stands_still
            or kclguard:shard_falls_behind
            or kclguard:shard_still_seconds > scalar(kclguard:max_still_seconds) - 60
          )

      # A consumer has one such alert. Its shard is "several" if others stand still too or soon will, or if none is read.
      - alert: KinesisShardStandsStill
        expr: |
          label_replace(
            max without (shard) (kclguard:shard_stands_still) and (
              count without (shard) (max_over_time(kclguard:shard_still_seconds[15m]) > scalar(kclguard:max_still_seconds) - 60) > 1
              or max_over_time(kclguard:shards_read[5m]) == 0 and kclguard:shards_open > 1
            ),
            "shard", "several", "", ""
          )
          or ignoring (shard) max without () (kclguard:shard_stands_still)
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ if eq $labels.shard "several" }}Several shards{{ else }}Shard {{ $labels.shard }}{{ end }}
            of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) stood still for the last {{ $value | humanizeDuration }}.
          description: &shards >-
            {{- $match := "" -}}
            {{- range $name, $value := $labels }}{{ if ne $value "several" }}{{ $match = printf "%s%s=%q," $match $name $value }}{{ end }}{{ end -}}
            {{- if eq $labels.shard "several" }}The worst shards:
            {{- range printf "topk(10, kclguard:shard_stands_still{%[1]s} or on () kclguard:shard_falls_behind{%[1]s})" $match | query | sortByLabel "shard" }} {{ .Labels.shard }}
            {{- end }}. {{ end -}}
            Pods:
            {{- $readers := printf "kclguard_shard_reading{%[1]s} == 1 or on () kclguard_shard_reading{%[1]s}" $match -}}
            {{- range printf "max by (pod, instance) (%s) and on (pod, instance) kclguard_state" $readers | query | sortByLabel "pod" }} {{ or .Labels.pod .Labels.instance }}
            {{- else }} none{{ end -}}
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisshardstandsstill

      - alert: KinesisShardFallsBehind
        expr: |
          (
            label_replace(
              max without (shard) (kclguard:shard_falls_behind)
              and count without (shard) (max_over_time(kclguard:shard_lag_seconds[10m]) > 0.8 * scalar(kclguard:max_lag_seconds)) > 1,
              "shard", "several", "", ""
            )
            or ignoring (shard) max without () (kclguard:shard_falls_behind)
          )
          unless ignoring (shard) kclguard:shard_stands_still
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if eq $labels.shard "several" }}Several shards{{ else }}Shard {{ $labels.shard }}{{ end }}
            of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) fell {{ $value | humanizeDuration }} behind, and the lag grows.
          description: *shards
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisshardfallsbehind

  # What the alerts above have not said.
  - name: kclguard-rest
    interval: 1m
    rules:
      - record: kclguard:concerned
        labels: {state: degraded}
        expr: |
          max by (cluster, namespace, job, env, environment, stream, lease_table, application, pod, instance, symptom) (
            kclguard_problems > 0 or ignoring (state, symptom) kclguard_state{state="degraded"} == 1
          )

      # A new pod may have counted a warning before its first scrape, which increase() cannot see.
      - record: kclguard:concerned
        expr: |
          max by (cluster, namespace, job, env, environment, stream, lease_table, application, pod, instance, warning) (
            increase(kclguard_warnings_total[30m]) > 0
            or max_over_time(kclguard_warnings_total[30m]) > 0 unless kclguard_warnings_total offset 30m
          )

      # Where the shards have series, a hang is left to KinesisShardStandsStill.
      - alert: KinesisConsumerHasSymptom
        expr: |
          max without (pod, instance) (kclguard:concerned{state="degraded", symptom!=""})
          unless ignoring (pod, instance) (kclguard:concerned{symptom="hung"} and ignoring (pod, instance, state, symptom, shard) kclguard:shard_readers)
          unless ignoring (state, symptom) max_over_time(kclguard:paged[5m])
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) has the symptom {{ $labels.symptom }}.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumerhassymptom

      - alert: KinesisConsumerDegraded
        expr: |
          max without (pod, instance) (kclguard:concerned{state="degraded", symptom=""})
          unless ignoring (state) kclguard:paged
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) has been degraded for 15 minutes.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumerdegraded

      # A fleet that is still gaining shards is left alone.
      - alert: KinesisShardsUnread
        expr: |
          kclguard:shards_read < kclguard:shards_open
          unless kclguard:shards_read > kclguard:shards_read offset 5m
          unless kclguard:paged
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: The workers of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) together read fewer shards than are open.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisshardsunread

      # Two pods count as a shard's readers during a hand-over too, so that must last for 10 minutes.
      - alert: KinesisRecordsRepeated
        expr: |
          (
            max without (pod, instance) (kclguard:concerned{warning=~"replayed_records|second_reader"})
            or label_replace(
              max without (shard) (min_over_time(kclguard:shard_readers[10m]) > 1 and kclguard:shard_readers offset 10m) and kclguard:pods,
              "warning", "second_reader", "", ""
            )
          )
          unless ignoring (warning) max_over_time(kclguard:paged[30m])
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) may process records twice ({{ $labels.warning }}).
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisrecordsrepeated

      # The last two fire beside any other, since records will be lost unless somebody acts.
      - alert: KinesisRecordsSkipped
        expr: max without (pod, instance) (kclguard:concerned{warning="skipped_records"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) has opened a shard ahead of its position, and may have skipped records.
          description: *pods
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisrecordsskipped

      # A new pod knows of no problem at first, and kclguard watch never does, so the shards' positions count too.
      - alert: KinesisRecordsExpiring
        expr: |
          min by (cluster, namespace, job, env, environment, stream, lease_table, application) (
            kclguard_expiry_timestamp_seconds
            or (last_over_time(kclguard:shard_position[1d]) and (kclguard:shard_stands_still or kclguard:shard_falls_behind))
              + ignoring (shard) group_left () max by (cluster, namespace, job, env, environment, stream, lease_table, application) (
                max_over_time(kclguard_retention_seconds[1h])
              )
          ) < time() + scalar(kclguard:expiry_notice_seconds)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Unread records of stream {{ $labels.stream }} ({{ or $labels.application $labels.lease_table $labels.job }}) begin to expire at {{ $value | humanizeTimestamp }}.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisrecordsexpiring
