package simulation

import (
	"context"
	"net/http"
	"net/http/httptest"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
	"github.com/kclguard/kclguard/internal/test/loopmodel"
)

// Subject is the code that is put to the test. The real libraries can stand in for the
// models, and the oracle's own tests put in guards that are wrong.
type Subject struct {
	NewKCL   func(aws.Config, kclmodel.Config) kclguard.Worker
	RunLoop  func(context.Context, aws.Config, loopmodel.Config) error
	NewGuard func(kclguard.Config) Guard
}

// Models returns the real guard on the models of the libraries.
func Models() Subject {
	return Subject{
		NewKCL:   func(awsCfg aws.Config, cfg kclmodel.Config) kclguard.Worker { return kclmodel.New(awsCfg, cfg) },
		RunLoop:  loopmodel.Run,
		NewGuard: NewGuard,
	}
}

// NewWorker is the factory that Supervise takes.
type NewWorker = func(aws.Config) (kclguard.Worker, error)

// Guard is what an application and its operator use of a [kclguard.Guard].
type Guard interface {
	Wrap(aws.Config) aws.Config
	Run(context.Context, kclguard.Worker) error
	Supervise(context.Context, aws.Config, NewWorker, kclguard.SuperviseConfig) error
	Stats() kclguard.Stats
	Shards() []health.Shard
	// Alive reports whether the liveness probe passes.
	Alive() bool
	Close()
}

type realGuard struct{ *kclguard.Guard }

// NewGuard returns the real guard. It panics on a bad config.
func NewGuard(cfg kclguard.Config) Guard {
	guard, err := kclguard.New(cfg)
	if err != nil {
		panic(err)
	}
	return realGuard{guard}
}

var livenessRequest = httptest.NewRequest(http.MethodGet, "/livez", nil)

func (g realGuard) Alive() bool {
	response := httptest.NewRecorder()
	kclguard.Liveness(g.Guard).ServeHTTP(response, livenessRequest)
	return response.Code == http.StatusOK
}

// Mode is how a fleet is guarded.
type Mode int

// The modes.
const (
	Unguarded  Mode = iota
	UnderRun        // Run, in a process that is started again a minute after it exits
	Supervised      // Supervise
	modes
)

func (m Mode) String() string { return [...]string{"unguarded", "run", "supervised"}[m] }
