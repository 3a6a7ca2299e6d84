package e2e

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	threshold = 2 * time.Minute
	resetGap  = 4 * time.Minute
	// maxBatchTime is longer than the default, so that no test can take another of the rules' durations for it.
	maxBatchTime = 15 * time.Minute
)

var pass = awstest.Pass

// rig is a guard around real SDK clients, on virtual time.
type rig struct {
	*kclguard.Guard
	t           *testing.T
	iam         *guardtest.Client
	backend     *guardtest.Backend // set by onBackend
	aws         aws.Config         // not wrapped
	clients     awstest.Clients
	log         *logBook
	alarms      atomic.Int32                     // calls of the default OnFailure
	lastFailure atomic.Pointer[kclguard.Failure] // that it was given
}

// scenario runs test in a synctest bubble, which fails if a goroutine is left behind.
func scenario(t *testing.T, test func(*testing.T, *rig), edits ...func(*kclguard.Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, edits...)) })
}

// subtest is a scenario for one row of a table.
func subtest(t *testing.T, name string, test func(*testing.T, *rig), edits ...func(*kclguard.Config)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { scenario(t, test, edits...) })
}

func newRig(t *testing.T, edits ...func(*kclguard.Config)) *rig {
	t.Helper()
	r := &rig{t: t, iam: guardtest.NewClient(awstest.Healthy), log: &logBook{}}
	cfg := kclguard.Config{
		Stream: awstest.Stream, LeaseTable: awstest.LeaseTable, MaxBatchTime: maxBatchTime,
		Logger: slog.New(slog.NewJSONHandler(r.log, nil)),
		OnFailure: func(_ context.Context, f *kclguard.Failure) {
			r.lastFailure.Store(f)
			r.alarms.Add(1)
		},
	}
	for _, edit := range edits {
		edit(&cfg)
	}
	var err error
	r.Guard, err = kclguard.New(cfg)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	r.aws = awstest.Config(r.iam)
	r.clients = awstest.NewClients(r.Wrap(r.aws))
	return r
}

// onBackend moves the rig from a stub that allows all to a stream and a lease table
// in memory, and returns a worker's calls to them.
func (r *rig) onBackend(shards int) *awstest.KCL {
	r.backend = guardtest.NewBackend()
	r.backend.AddStream(awstest.Stream, shards)
	r.iam = guardtest.NewClient(r.backend)
	r.aws = awstest.Config(r.iam)
	k := awstest.NewKCL(r.t, r.Wrap(r.aws), "me")
	r.clients = k.Clients
	return k
}

// patient is for tests whose worker holds a shard for long without reading it.
func patient(c *kclguard.Config) { c.MaxBatchTime = 24 * time.Hour }

func (r *rig) deny(operations ...string) (allow func()) {
	return r.iam.Deny(guardtest.Rule{Operations: operations})
}

func (r *rig) call(operations ...string) {
	for _, operation := range operations {
		_ = r.clients.Call(context.Background(), operation)
	}
}

// every calls step now, and then once per interval until total has passed.
func every(interval, total time.Duration, step func()) {
	step()
	for range total / interval {
		pass(interval)
		step()
	}
	synctest.Wait()
}

func (r *rig) repeat(interval, total time.Duration, operations ...string) {
	every(interval, total, func() { r.call(operations...) })
}

// lockOut denies GetRecords until the guard fails.
func (r *rig) lockOut() {
	defer r.deny("GetRecords")()
	r.repeat(time.Minute, threshold, "GetRecords")
}

func (r *rig) state() health.State { return r.Status().State }

func (r *rig) stuck() (shards []string) {
	for _, p := range r.Status().Problems {
		if p.Stuck {
			shards = append(shards, p.Shard)
		}
	}
	return shards
}

// states records every later state, and returns a function that lists them.
func (r *rig) states() func() []health.State {
	var mu sync.Mutex
	var seen []health.State
	r.Subscribe(func(_, to health.Status) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, to.State)
	})
	return func() []health.State {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func serve(handler http.Handler) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return response
}

func (r *rig) get() *httptest.ResponseRecorder { return serve(r.Handler()) }

// running is a Run or a Supervise that is under way.
type running struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
	at     time.Time // of its return
}

func (r *rig) background(f func(context.Context) error) *running {
	ctx, cancel := context.WithCancel(r.t.Context())
	run := &running{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(run.done)
		run.err = f(ctx)
		run.at = time.Now()
	}()
	r.t.Cleanup(func() { _ = run.stop() })
	synctest.Wait()
	return run
}

func (r *rig) run(w kclguard.Worker) *running {
	return r.background(func(ctx context.Context) error { return r.Run(ctx, w) })
}

// superviseOnce supervises a worker that makes no call itself. Like Run, it ends with the first failure.
func (r *rig) superviseOnce() *running {
	return r.background(func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		build := func(aws.Config) (kclguard.Worker, error) { return &worker{shutdown: cancel}, nil }
		err := r.Supervise(ctx, r.aws, build, kclguard.SuperviseConfig{})
		if failure := r.lastFailure.Load(); failure != nil {
			return failure
		}
		return err
	})
}

func (run *running) returned() bool {
	synctest.Wait()
	select {
	case <-run.done:
		return true
	default:
		return false
	}
}

func (run *running) wait() error {
	<-run.done
	return run.err
}

func (run *running) stop() error {
	run.cancel()
	return run.wait()
}

func (run *running) failure(t *testing.T) *kclguard.Failure {
	t.Helper()
	require.True(t, run.returned(), "still running")
	var failure *kclguard.Failure
	require.ErrorAs(t, run.err, &failure)
	return failure
}

// worker does what its functions say, and counts its calls.
type worker struct {
	start             func() error
	shutdown          func()
	starts, shutdowns atomic.Int32
}

func (w *worker) Start() error {
	w.starts.Add(1)
	if w.start == nil {
		return nil
	}
	return w.start()
}

func (w *worker) Shutdown() {
	w.shutdowns.Add(1)
	if w.shutdown != nil {
		w.shutdown()
	}
}

// newPoller returns a worker that makes the calls every 10 s. Like the KCL's, its
// Shutdown waits for the goroutine that makes them.
func newPoller(clients awstest.Clients, operations ...string) *worker {
	stop := make(chan struct{})
	var wg sync.WaitGroup
	poll := func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(10 * time.Second):
				for _, operation := range operations {
					_ = clients.Call(context.Background(), operation)
				}
			}
		}
	}
	return &worker{
		start:    func() error { wg.Go(poll); return nil },
		shutdown: func() { close(stop); wg.Wait() },
	}
}

// logBook keeps JSON log lines.
type logBook struct{ awstest.Log }

// find decodes the first record with the given message.
func (b *logBook) find(t *testing.T, message string) (record health.Problem) {
	t.Helper()
	for line := range strings.Lines(b.String()) {
		if strings.Contains(line, `"msg":"`+message+`"`) {
			require.NoError(t, json.Unmarshal([]byte(line), &record))
			return record
		}
	}
	require.Fail(t, "no such record", "%s in\n%s", message, b)
	return record
}
