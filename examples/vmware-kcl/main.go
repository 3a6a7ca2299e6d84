// Command vmware-kcl is the recommended set-up for a consumer on vmware-go-kcl-v2.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/vmware/vmware-go-kcl-v2/clientlibrary/checkpoint"
	kclconfig "github.com/vmware/vmware-go-kcl-v2/clientlibrary/config"
	"github.com/vmware/vmware-go-kcl-v2/clientlibrary/worker"
	"github.com/vmware/vmware-go-kcl-v2/logger"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/metrics"
)

var (
	stream           = flag.String("stream", "orders", "name of the stream")
	app              = flag.String("app", "orders-app", "name of the application, and so of its lease table")
	healthAddr       = flag.String("health", "127.0.0.1:8081", "address of /metrics, /readyz, /livez and /healthz; keep it internal")
	kinesisEndpoint  = flag.String("kinesis-endpoint", "", "URL of a Kinesis emulator")
	dynamoDBEndpoint = flag.String("dynamodb-endpoint", "", "URL of a DynamoDB emulator")
)

var kclLog = logger.NewLogrusLoggerWithConfig(logger.Configuration{EnableConsole: true, ConsoleJSONFormat: true, ConsoleLevel: logger.Info})

func main() {
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stdout, nil)))
	if err := run(); err != nil {
		slog.Error("the consumer has ended", "error", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	awsCfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return err
	}
	pod, err := os.Hostname()
	if err != nil {
		return err
	}
	guard, err := kclguard.New(kclguard.Config{Stream: *stream})
	if err != nil {
		return err
	}
	defer guard.Close()
	if err := serve(guard); err != nil {
		return err
	}
	monitoring, err := startMonitoring(awsCfg.Region, pod)
	if err != nil {
		return err
	}
	defer monitoring.end()

	return guard.Supervise(ctx, awsCfg, func(watched aws.Config) (kclguard.Worker, error) {
		return newWorker(watched, pod, monitoring), nil
	}, kclguard.SuperviseConfig{})
}

// newWorker builds the KCL's config too, since each worker needs an ID that no other has had.
func newWorker(awsCfg aws.Config, pod string, monitoring startedOnce) kclguard.Worker {
	kclCfg := kclconfig.NewKinesisClientLibConfig(*app, *stream, awsCfg.Region, pod+"-"+rand.Text()[:8]).
		WithInitialPositionInStream(kclconfig.TRIM_HORIZON). // safer than LATEST
		WithShardSyncIntervalMillis(10_000).                 // it takes only one shard at each sync
		WithMonitoringService(monitoring).
		WithLogger(kclLog)

	kinesisClient := kinesis.NewFromConfig(awsCfg, func(o *kinesis.Options) {
		if *kinesisEndpoint != "" {
			o.BaseEndpoint = kinesisEndpoint
		}
	})
	dynamoDBClient := dynamodb.NewFromConfig(awsCfg, func(o *dynamodb.Options) {
		if *dynamoDBEndpoint != "" {
			o.BaseEndpoint = dynamoDBEndpoint
		}
	})
	// Without these two calls the KCL builds clients of its own, which the guard cannot see.
	return worker.NewWorker(processorFactory{}, kclCfg).
		WithKinesis(kinesisClient).
		WithCheckpointer(checkpoint.NewDynamoCheckpoint(kclCfg).WithDynamoDB(dynamoDBClient))
}

func serve(guard *kclguard.Guard) error {
	listener, err := net.Listen("tcp", *healthAddr)
	if err != nil {
		return err
	}
	prometheus.MustRegister(metrics.NewCollector(guard), metrics.NewShardCollector(guard))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	guard.Mount(mux)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	go func() { slog.Error("the health endpoints are down", "error", server.Serve(listener)) }()
	return nil
}
