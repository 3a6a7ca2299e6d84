// Package kclmetrics stands in for vmware-go-kcl-v2/clientlibrary/metrics.
package kclmetrics

type MonitoringService interface {
	Init(application, stream, workerID string) error
	Start() error
	Shutdown()
}
