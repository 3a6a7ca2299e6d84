# The Prometheus Operator ignores the annotations in kubernetes.yaml, and needs this. It has a
# file of its own since a cluster without the operator would refuse it.
#
# Give it the labels that your Prometheus's podMonitorSelector asks for. It scrapes pods that are
# not ready too, as one that is locked out.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: orders-consumer
spec:
  selector:
    matchLabels:
      app: orders-consumer
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
---
# For watch.yaml.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kclguard-watch
spec:
  selector:
    matchLabels:
      app: kclguard-watch
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
