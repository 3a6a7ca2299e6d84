package simulation

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/awstest"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/wire"
)

// underWay is the context key of an *atomic.Bool that is true until the worker's call
// has returned. Any other request is a probe.
type underWay struct{}

func (k *worker) markCalls(cfg aws.Config) aws.Config {
	mark := middleware.InitializeMiddlewareFunc("simulation", func(
		ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
	) (middleware.InitializeOutput, middleware.Metadata, error) {
		var calling atomic.Bool
		calling.Store(true)
		defer calling.Store(false)
		k.pod.locked(func() { k.called++ })
		defer k.pod.locked(func() { k.called-- })
		return next.HandleInitialize(context.WithValue(ctx, underWay{}, &calling), in)
	})
	return sdkconfig.With(cfg, func(stack *middleware.Stack) error { return stack.Initialize.Add(mark, middleware.Before) })
}

// connect returns the config of a process, whose network goes down when life ends.
func (p *pod) connect(life context.Context) aws.Config {
	cfg := p.backend.Config()
	cfg.HTTPClient = awstest.HTTP(func(req *http.Request) (*http.Response, error) {
		if life.Err() != nil {
			return nil, errors.New("the process has ended")
		}
		resp, err := p.network.Do(req)
		if err != nil {
			return nil, err
		}
		_, operation := wire.Operation(req)
		calling, _ := req.Context().Value(underWay{}).(*atomic.Bool)
		probe := calling == nil || !calling.Load()
		if probe && resp.StatusCode == http.StatusOK && slices.Contains([]string{"PutItem", "UpdateItem", "DeleteItem", "CreateTable"}, operation) {
			p.locked(func() { p.violate(ProbeHadEffect, "a probe's "+operation+" was applied") })
		}
		if operation == "GetRecords" {
			resp = p.decrypt(req, resp)
		}
		if !probe {
			p.noteAnswer(operation, resp)
		}
		if p.log != nil && (probe || resp.StatusCode != http.StatusOK) {
			p.trace(fmt.Sprintf("pod %d: %s got %d (probe: %v)", p.index, operation, resp.StatusCode, probe))
		}
		return resp, nil
	})
	return cfg
}

// noteAnswer follows the refusals of the calls by which the KCL reads and keeps its leases.
func (p *pod) noteAnswer(operation string, resp *http.Response) {
	if !slices.Contains([]string{"GetRecords", "SubscribeToShard", "GetItem", "PutItem"}, operation) {
		return
	}
	refused := resp.StatusCode != http.StatusOK && !strings.Contains(awstest.Peek(resp), "ConditionalCheckFailed")
	p.locked(func() {
		if !refused {
			delete(p.refusedSince, operation)
		} else if _, before := p.refusedSince[operation]; !before {
			p.refusedSince[operation] = p.now()
		}
	})
}

// decrypt applies the KMS faults that spare an empty read.
func (p *pod) decrypt(req *http.Request, resp *http.Response) *http.Response {
	for _, f := range p.Faults {
		if now := p.now(); f.OnlyIfData && f.hits(p.index) && now >= f.From && now < f.From+f.For && strings.Contains(awstest.Peek(resp), `"Data"`) {
			return wire.Error(req, f.Rule.Code, "not authorized to decrypt records")
		}
	}
	return resp
}
