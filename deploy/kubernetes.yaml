# Runs examples/vmware-kcl, whose Dockerfile builds the image. Replace the image, the region,
# the account and the names. podmonitor.yaml is for the Prometheus Operator.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: orders-consumer
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/orders-consumer # kclguard policy prints its policy
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders-consumer
spec:
  replicas: 2
  # A pod that is locked out from its start is ready until the guard is sure: up to 15 s for
  # the first shard sync (90 s by default), the threshold of 2 minutes, and a few probes. So an
  # old pod goes only once a new one has been ready for longer than that. A rollout therefore
  # takes 6 minutes for each pod.
  minReadySeconds: 360
  progressDeadlineSeconds: 900
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app: orders-consumer
  template:
    metadata:
      labels:
        app: orders-consumer
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
    spec:
      serviceAccountName: orders-consumer
      # Keep it above Config.MaxBatchTime, which is 5 minutes by default. A batch that is cut short is processed twice.
      terminationGracePeriodSeconds: 330
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
      # While the old pods hold every lease, a new one is a standby and tries no read. Only
      # the check finds that it could not. After the first deploy, add -require-table.
      initContainers:
        - name: check
          image: orders-consumer:1.0.0
          command: [/kclguard, check, -stream, orders, -lease-table, orders-app, -account, "111122223333"]
          env:
            - {name: AWS_REGION, value: eu-west-1}
      containers:
        - name: consumer
          image: orders-consumer:1.0.0
          command: [/consumer, -stream, orders, -app, orders-app, -health, ":8081"]
          env:
            - {name: AWS_REGION, value: eu-west-1}
          ports:
            - {name: metrics, containerPort: 8081}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            failureThreshold: 1
          # It passes through a lock-out and a hang. It fails if a worker that the guard has
          # stopped neither ends nor moves for MaxBatchTime.
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 15
            failureThreshold: 3
---
# A node drain takes one pod at a time. One that is locked out, and so not ready, holds none up.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orders-consumer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app: orders-consumer
