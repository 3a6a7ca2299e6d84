# Prometheus rules for kclguard's metrics. docs/runbook.md has an entry for each alert.
#
# A fleet is all series that differ only in the labels that name a pod. Any other label,
# such as job, namespace or cluster, tells staging from production. If your scrapes add
# another label that differs between pods, add it to each "without".
groups:
  - name: kclguard
    rules:
      # It looks back, since under Run the process exits at its failure.
      - alert: KinesisConsumerLockedOut
        expr: |
          max without (state, instance, pod, pod_name, kubernetes_pod_name, pod_ip, pod_template_hash, controller_revision_hash, node, kubernetes_node) (
            max_over_time(kclguard_state{state="failed"}[10m]) == 1
            unless ignoring (state) kclguard_state{state=~"running|degraded"} == 1
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ $labels.lease_table }}) is locked out, and has been stopped.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumerlockedout

      - alert: KinesisConsumerDegraded
        expr: |
          max without (state, instance, pod, pod_name, kubernetes_pod_name, pod_ip, pod_template_hash, controller_revision_hash, node, kubernetes_node) (kclguard_state{state="degraded"}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ $labels.lease_table }}) has been degraded for 15 minutes.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumerdegraded

      # The Go KCL takes one shard a minute, so a fleet that is still gaining shards is left alone.
      - alert: KinesisShardsUnread
        expr: |
          sum without (instance, pod, pod_name, kubernetes_pod_name, pod_ip, pod_template_hash, controller_revision_hash, node, kubernetes_node) (kclguard_shards_reading)
            < max without (instance, pod, pod_name, kubernetes_pod_name, pod_ip, pod_template_hash, controller_revision_hash, node, kubernetes_node) (max_over_time(kclguard_shards_open[5m]))
          unless sum without (instance, pod, pod_name, kubernetes_pod_name, pod_ip, pod_template_hash, controller_revision_hash, node, kubernetes_node) (kclguard_shards_reading)
            > sum without (instance, pod, pod_name, kubernetes_pod_name, pod_ip, pod_template_hash, controller_revision_hash, node, kubernetes_node) (kclguard_shards_reading offset 5m)
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: The workers of stream {{ $labels.stream }} ({{ $labels.lease_table }}) together read fewer shards than are open.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisshardsunread

      # It remembers a consumer for a day.
      - alert: KinesisConsumerGone
        expr: |
          max without (state, instance, pod, pod_name, kubernetes_pod_name, pod_ip, pod_template_hash, controller_revision_hash, node, kubernetes_node) (max_over_time(kclguard_state[1d]))
          unless max without (state, instance, pod, pod_name, kubernetes_pod_name, pod_ip, pod_template_hash, controller_revision_hash, node, kubernetes_node) (kclguard_state)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker of stream {{ $labels.stream }} ({{ $labels.lease_table }}) is left.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisconsumergone

      - alert: KinesisRecordsExpiring
        expr: |
          min without (instance, pod, pod_name, kubernetes_pod_name, pod_ip, pod_template_hash, controller_revision_hash, node, kubernetes_node) (kclguard_expiry_timestamp_seconds) - time() < 6 * 3600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Unread records of stream {{ $labels.stream }} ({{ $labels.lease_table }}) begin to expire within 6 hours.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisrecordsexpiring

      - alert: KinesisRecordsSkipped
        expr: |
          sum without (warning, instance, pod, pod_name, kubernetes_pod_name, pod_ip, pod_template_hash, controller_revision_hash, node, kubernetes_node) (increase(kclguard_warnings_total{warning="skipped_records"}[30m])) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A worker of stream {{ $labels.stream }} ({{ $labels.lease_table }}) has opened a shard at LATEST, and may have skipped records.
          runbook_url: https://github.com/kclguard/kclguard/blob/main/docs/runbook.md#kinesisrecordsskipped
