// Package kclconfig stands in for vmware-go-kcl-v2/clientlibrary/config.
package kclconfig

import (
	"time"

	"github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/kclmetrics"
)

type Position int

const TRIM_HORIZON Position = 0

type Config struct{ builder }

type builder interface {
	WithInitialPositionInStream(Position) *Config
	WithTimestampAtInitialPositionInStream(*time.Time) *Config
	WithShardSyncIntervalMillis(int) *Config
	WithMonitoringService(kclmetrics.MonitoringService) *Config
}

var NewKinesisClientLibConfig func(application, stream, region, workerID string) *Config
