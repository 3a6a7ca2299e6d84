package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
	"github.com/kclguard/kclguard/cmd/kclguard/internal/watch"
)

const (
	// shortestRound is the least that a round of calls gets by default, however short the interval.
	shortestRound = 10 * time.Second
	// attempts is low, since the next round tries again, and throttling may be the consumer's loss.
	attempts = 2
)

// serveWatch returns nil at SIGTERM.
func serveWatch(o *options, stderr io.Writer) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	if o.interval <= 0 || o.interval > watch.LongestInterval {
		return fmt.Errorf("-interval is %v: want a time such as 30s, of at most %v", o.interval, watch.LongestInterval)
	}
	tables, err := tablesToWatch(ctx, o)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", cmp.Or(o.listen, defaultListen))
	if err != nil {
		return fmt.Errorf("-listen is %q: want a free address such as %s: %w", o.listen, defaultListen, err)
	}

	log := slog.New(slog.NewTextHandler(stderr, nil))
	if o.json {
		log = slog.New(slog.NewJSONHandler(stderr, nil))
	}
	watcher := watch.New(watch.Config{Tables: tables, Interval: o.interval, Timeout: o.timeout, MaxLag: o.maxLag, Logger: log})
	registry := prometheus.NewRegistry()
	registry.MustRegister(watcher)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer func() { _ = server.Close() }()

	log.Info("kclguard: serving", "url", "http://"+listener.Addr().String()+"/metrics")
	go watcher.Run(ctx)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

func tablesToWatch(ctx context.Context, o *options) (tables []source.Table, _ error) {
	targets, err := o.forEachTarget()
	if err != nil {
		return nil, err
	}
	for _, one := range targets {
		one.lag = true // it takes the flag, as status does, but always measures the lag
		if err := one.validateStatus(); err != nil {
			return nil, err
		}
		if !utf8.ValidString(one.application) {
			return nil, fmt.Errorf("-application is %q: want UTF-8, since it becomes a label", one.application)
		}
		streamCfg, tableCfg, err := one.loadBoth(ctx)
		if err != nil {
			return nil, err
		}
		streamCfg.RetryMaxAttempts = attempts
		tableCfg.RetryMaxAttempts = attempts
		tables = append(tables, source.Table{
			Client:      dynamodb.NewFromConfig(tableCfg),
			Stream:      source.Stream{Client: kinesis.NewFromConfig(streamCfg), Name: one.consumer.Stream, Command: "watch"},
			Name:        one.consumer.LeaseTable,
			Groups:      one.consumer.ConsumerGroupTable,
			Application: one.application,
		})
	}
	return tables, nil
}
