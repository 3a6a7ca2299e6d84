# Runs kclguard watch. Any image with the command will do, such as that of examples/vmware-kcl/Dockerfile.
# Replace the image, the region, the account and the names. docs/watch.md has the flags.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kclguard-watch
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/kclguard-watch # kclguard policy -for watch prints its policy
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kclguard-watch
spec:
  # A second pod would make every call again. KinesisWatchBlind fires if this one is gone.
  replicas: 1
  selector:
    matchLabels:
      app: kclguard-watch
  template:
    metadata:
      labels:
        app: kclguard-watch
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      serviceAccountName: kclguard-watch
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
      containers:
        # It has no liveness probe. A restart cures no denial, and each start reads an old record.
        - name: watch
          image: orders-consumer:1.0.0
          command: [/kclguard, watch, -listen, ":9464", -json, -stream, orders, -lease-table, orders-app]
          env:
            - {name: AWS_REGION, value: eu-west-1}
          ports:
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          readinessProbe:
            tcpSocket: {port: metrics}
