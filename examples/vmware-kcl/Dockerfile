# The image of deploy/kubernetes.yaml. Build it from the root of the repository:
#
#   docker build -f examples/vmware-kcl/Dockerfile -t orders-consumer:1.0.0 .
FROM golang:1.26 AS build
ENV CGO_ENABLED=0
WORKDIR /src
COPY . .
WORKDIR /src/examples/vmware-kcl

# go.mod has the oldest SDK that works. An image should have a current one.
RUN go get \
      github.com/aws/aws-sdk-go-v2/config@latest \
      github.com/aws/aws-sdk-go-v2/service/dynamodb@latest \
      github.com/aws/aws-sdk-go-v2/service/kinesis@latest
RUN go build -mod=mod -o /out/consumer .
RUN go build -mod=mod -o /out/kclguard github.com/kclguard/kclguard/cmd/kclguard

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
USER 65532
ENTRYPOINT ["/consumer"]
