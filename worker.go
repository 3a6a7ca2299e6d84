package kclguard

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/kclguard/kclguard/internal/recovered"
	"github.com/kclguard/kclguard/internal/redact"
)

// Worker is a consumer. The worker of vmware-go-kcl-v2 and of its forks is one, and
// [Func] makes one of any other.
type Worker interface {
	// Start sets the worker going, and returns. If it fails, it must leave nothing
	// running: Shutdown is not called.
	Start() error
	// Shutdown stops the worker, and returns once it has stopped.
	Shutdown()
}

// Func turns a consumer that blocks into a worker for [Guard.Run] and
// [Guard.Supervise]. The function must return once its context ends, which it does
// at a failure, at Close, and with the context of Run.
//
// If it returns one of its denials, wrapped or as text, that is a [*Failure] at once.
// Any other result ends Run, which returns it.
func Func(consume func(context.Context) error) Worker {
	if consume == nil {
		return nil
	}
	return &funcWorker{consume: consume}
}

// funcWorker is run through consume. Start and Shutdown serve only a caller that
// wraps it in a Worker of its own, and can hand the result to nobody but the log.
type funcWorker struct {
	consume func(context.Context) error
	started *task
}

func (w *funcWorker) Start() error {
	w.started = launch(context.Background(), func(ctx context.Context, _ *task) error {
		if err := w.consume(ctx); err != nil && ctx.Err() == nil {
			slog.Error("kclguard: the function has returned", "error", redact.Text(err.Error()))
		}
		return nil
	})
	return nil
}

func (w *funcWorker) Shutdown() {
	if w.started != nil {
		w.started.cancel()
		<-w.started.done
	}
}

// task is a worker under way: a blocking function on a goroutine of its own, which
// cancel tells to stop.
type task struct {
	cancel  context.CancelFunc
	started atomic.Bool   // the worker got as far as running
	done    chan struct{} // closed once the worker has stopped

	// Read these after done.
	err      error
	panicked bool // err is the panic, and the worker may still be running
}

func launch(ctx context.Context, work func(context.Context, *task) error) *task {
	t := &task{done: make(chan struct{})}
	ctx, t.cancel = context.WithCancel(ctx)
	go func() {
		defer close(t.done)
		t.err = work(ctx, t)
	}()
	return t
}

var errNilWorker = errors.New("the worker is nil")

// work builds the session's worker, and runs it until ctx ends or it gives up. As
// one goroutine does it all, Shutdown is called once, and never during Start.
func (s *session) work(ctx context.Context, t *task, build func() (Worker, error)) error {
	call := func(name string, f func() error) (err error) {
		panicked := recovered.Call(s.cfg.Logger, name, func() { err = f() })
		t.panicked = panicked != nil
		return cmp.Or(panicked, err)
	}
	unwanted := func() bool { return ctx.Err() != nil || isClosed(s.failed) }
	markStarted := func() {
		t.started.Store(true)
		s.reporter.start()
	}

	if unwanted() {
		return nil
	}
	var worker Worker
	err := call("Start", func() (err error) {
		worker, err = build()
		if err == nil && worker == nil {
			return errNilWorker
		}
		return err
	})
	if err != nil || unwanted() {
		return err
	}
	if f, ok := worker.(*funcWorker); ok {
		markStarted()
		return call("the function", func() error { return f.consume(ctx) })
	}
	err = call("Start", worker.Start)
	if err != nil {
		return err
	}
	markStarted()
	<-ctx.Done()
	return call("Shutdown", func() error { worker.Shutdown(); return nil })
}
