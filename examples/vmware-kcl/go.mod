module github.com/kclguard/kclguard/examples/vmware-kcl

go 1.25

require (
	github.com/aws/aws-sdk-go-v2 v1.41.5
	github.com/aws/aws-sdk-go-v2/config v1.32.11
	github.com/aws/aws-sdk-go-v2/service/dynamodb v1.30.2
	github.com/aws/aws-sdk-go-v2/service/kinesis v1.43.5
	github.com/kclguard/kclguard v0.0.0
	github.com/prometheus/client_golang v1.11.1
	github.com/vmware/vmware-go-kcl-v2 v0.0.0-20240305020706-f6e79f1a2d41
)

replace github.com/kclguard/kclguard => ../..
