package main

import (
	"strings"

	kclmetrics "github.com/vmware/vmware-go-kcl-v2/clientlibrary/metrics"
	kclprometheus "github.com/vmware/vmware-go-kcl-v2/clientlibrary/metrics/prometheus"
)

// startedOnce lets one monitoring service outlast the workers. The KCL would start it anew for each,
// and its own Prometheus service panics at that.
type startedOnce struct{ kclmetrics.MonitoringService }

func (startedOnce) Init(_, _, _ string) error { return nil }
func (startedOnce) Start() error              { return nil }
func (startedOnce) Shutdown()                 {}

func (s startedOnce) end() { s.MonitoringService.Shutdown() }

// startMonitoring registers the KCL's own metrics. It leaves out the service's Start, which would
// only open a second listener for the registry that /metrics serves already.
func startMonitoring(region, pod string) (startedOnce, error) {
	service := kclprometheus.NewMonitoringService("", region, kclLog)
	prefix := strings.NewReplacer("-", "_", ".", "_").Replace(*app) // it begins each metric's name
	return startedOnce{service}, service.Init(prefix, *stream, pod)
}
