package simulation_test

// Guards that are wrong on purpose. Each is the real one, with a setting or a method changed.

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/simulation"
)

type newGuard = func(kclguard.Config) simulation.Guard

func configured(edit func(*kclguard.Config)) newGuard {
	return func(cfg kclguard.Config) simulation.Guard {
		edit(&cfg)
		return simulation.NewGuard(cfg)
	}
}

// liar changes what the status says.
type liar struct {
	simulation.Guard
	edit func(*kclguard.Stats)
}

func (g liar) Stats() kclguard.Stats {
	stats := g.Guard.Stats()
	g.edit(&stats)
	return stats
}

func saying(edit func(*kclguard.Stats)) newGuard {
	return func(cfg kclguard.Config) simulation.Guard { return liar{simulation.NewGuard(cfg), edit} }
}

func hiding(symptom health.Symptom) newGuard {
	return saying(func(s *kclguard.Stats) {
		s.Problems = slices.DeleteFunc(s.Problems, func(p health.Problem) bool { return p.Symptom == symptom })
		if s.State == health.Degraded && len(s.Problems) == 0 {
			s.State = health.Running
		}
	})
}

// hidingRepeats leaves out the shards that are opened again and again.
func hidingRepeats(s *kclguard.Stats) {
	s.Problems = slices.DeleteFunc(s.Problems, func(p health.Problem) bool { return strings.Contains(p.Message, "opened again and again") })
}

// blameAnotherShard leaves the state degraded.
func blameAnotherShard(s *kclguard.Stats) {
	for i := range s.Problems {
		if s.Problems[i].Shard == awstest.ShardID(0) {
			s.Problems[i].Shard = awstest.ShardID(1)
		}
	}
}

func failedForEver(cfg kclguard.Config) simulation.Guard {
	var failure *health.Problem
	return liar{simulation.NewGuard(cfg), func(s *kclguard.Stats) {
		if failure == nil {
			failure = s.Failure
		} else {
			s.State, s.Failure = health.Failed, failure
		}
	}}
}

// supervisor changes what Supervise is given.
type supervisor struct {
	simulation.Guard
	edit func(*supervision)
}

type supervision struct {
	kclguard.SuperviseConfig
	guard simulation.Guard
	aws   aws.Config
	build simulation.NewWorker
}

func (g supervisor) Supervise(ctx context.Context, awsCfg aws.Config, build simulation.NewWorker, cfg kclguard.SuperviseConfig) error {
	s := supervision{SuperviseConfig: cfg, guard: g.Guard, aws: awsCfg, build: build}
	g.edit(&s)
	return g.Guard.Supervise(ctx, s.aws, s.build, s.SuperviseConfig)
}

func supervising(edit func(*supervision)) newGuard {
	return func(cfg kclguard.Config) simulation.Guard { return supervisor{simulation.NewGuard(cfg), edit} }
}

func neverRestart(s *supervision) {
	s.Ready = func(context.Context) error { return errors.New("never") }
}

// noFence uses that only the config which Supervise hands over is fenced.
func noFence(s *supervision) {
	build := s.build
	s.build = func(aws.Config) (kclguard.Worker, error) { return build(s.guard.Wrap(s.aws)) }
}

// openCarriedShardsAt replaces each time that the guard has carried over.
func openCarriedShardsAt(position types.ShardIteratorType) func(*supervision) {
	replace := middleware.SerializeMiddlewareFunc("wrong position", func(
		ctx context.Context, in middleware.SerializeInput, next middleware.SerializeHandler,
	) (middleware.SerializeOutput, middleware.Metadata, error) {
		if open, ok := in.Parameters.(*kinesis.GetShardIteratorInput); ok && open.Timestamp != nil {
			in.Parameters = &kinesis.GetShardIteratorInput{StreamName: open.StreamName, ShardId: open.ShardId, ShardIteratorType: position}
		}
		return next.HandleSerialize(ctx, in)
	})
	return func(s *supervision) {
		s.aws = sdkconfig.With(s.aws, func(stack *middleware.Stack) error { return stack.Serialize.Add(replace, middleware.Before) })
	}
}

// impatient stops its worker for a hang.
type impatient struct{ simulation.Guard }

func newImpatient(cfg kclguard.Config) simulation.Guard { return impatient{simulation.NewGuard(cfg)} }

func (g impatient) Supervise(ctx context.Context, awsCfg aws.Config, build simulation.NewWorker, cfg kclguard.SuperviseConfig) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for ctx.Err() == nil {
			if slices.ContainsFunc(g.Stats().Problems, func(p health.Problem) bool { return p.Symptom == health.Hung }) {
				stop()
			}
			<-time.After(time.Minute)
		}
	}()
	return g.Guard.Supervise(ctx, awsCfg, build, cfg)
}

// hasty fails its liveness probe as soon as it waits for a worker.
type hasty struct{ simulation.Guard }

func newHasty(cfg kclguard.Config) simulation.Guard { return hasty{simulation.NewGuard(cfg)} }

func (g hasty) Alive() bool { return !strings.Contains(g.Stats().Waiting, "old worker") }

// forgetful gives each worker a new guard, which knows of no earlier restart.
type forgetful struct {
	simulation.Guard // is only closed
	cfg              kclguard.Config

	mu      sync.Mutex
	current simulation.Guard
}

func newForgetful(cfg kclguard.Config) simulation.Guard {
	first := simulation.NewGuard(cfg)
	return &forgetful{Guard: first, cfg: cfg, current: first}
}

func (g *forgetful) Supervise(ctx context.Context, awsCfg aws.Config, build simulation.NewWorker, _ kclguard.SuperviseConfig) error {
	for ctx.Err() == nil {
		guard := simulation.NewGuard(g.cfg)
		g.mu.Lock()
		g.current = guard
		g.mu.Unlock()

		once, end := context.WithCancel(ctx)
		built := false
		_ = guard.Supervise(once, awsCfg, func(watched aws.Config) (kclguard.Worker, error) {
			if built {
				end()
				return nil, once.Err()
			}
			built = true
			return build(watched)
		}, kclguard.SuperviseConfig{})
		end()
		guard.Close()
	}
	return nil
}

func (g *forgetful) Stats() kclguard.Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.current.Stats()
}
