// Package page has what the snippets of the docs take for granted.
package page

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/interceptor"
	"github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/checkpoint"
	"github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/consumer"
	"github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/ddb"
	config "github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/kclconfig"
	"github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/kclmetrics"
	"github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/worker"
	"github.com/kclguard/kclguard/metrics"
	"github.com/kclguard/kclguard/otelmetrics"
)

var (
	ctx    context.Context
	awsCfg aws.Config
	guard  *kclguard.Guard

	kclWorker kclguard.Worker

	pod, region, shard string
	from, until        time.Time
	record             types.Record
	p                  struct{ shard string }

	kclCfg  *config.Config
	factory worker.ProcessorFactory
	service kclmetrics.MonitoringService
	handle  func(*consumer.Record) error
	consume func(context.Context, aws.Config) error
)
