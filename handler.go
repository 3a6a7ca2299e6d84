package kclguard

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/kclguard/kclguard/health"
)

// Mount adds the health routes to mux: [Guard.Handler] as /healthz, [Readiness] as /readyz, and
// [Liveness] as /livez. Their JSON holds ARNs, so serve mux on an internal port. A process with
// several guards gives them all to Readiness and Liveness instead.
func (g *Guard) Mount(mux *http.ServeMux) {
	mux.Handle("GET /healthz", g.Handler())
	mux.Handle("GET /readyz", Readiness(g))
	mux.Handle("GET /livez", Liveness(g))
}

// Handler serves [Guard.Status] as JSON, with 503 when the state is failed or
// stopped, and otherwise 200. The query ?shards adds [Guard.Shards]. The JSON holds
// ARNs, so serve it on an internal port.
func (g *Guard) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		status := g.statusFor(req)
		serveJSON(w, status.State != health.Failed && status.State != health.Stopped, status)
	})
}

// Readiness returns the readiness probe of a process. It answers 200 while every
// guard is running or degraded, once its worker has started. Otherwise it answers 503: under
// [Guard.Supervise], from a failure until a new worker has shown that access is back.
//
// The JSON names the streams that are not running, and has each guard's status. It
// holds ARNs, so serve it on an internal port. Readiness panics on a nil guard.
func Readiness(guards ...*Guard) http.Handler {
	return processHandler(guards, func(g *Guard, state health.State) bool {
		return (state == health.Running || state == health.Degraded) && g.reporter.isReady()
	})
}

// Liveness is like [Readiness], but answers 503 only if restarting the process
// would help: a consumer has ended, has failed with no Supervise to resume it, or
// has an old worker that neither ends nor moves for [Config.MaxBatchTime]. A lock-out
// under Supervise gets 200, and so does a worker that is finishing a batch.
func Liveness(guards ...*Guard) http.Handler {
	return processHandler(guards, func(g *Guard, _ health.State) bool { return !g.reporter.restartWouldHelp() })
}

type streamStatus struct {
	health.Status
	Shards []health.Shard `json:"shards,omitzero"`
}

func (g *Guard) statusFor(req *http.Request) streamStatus {
	status := streamStatus{Status: g.Status()}
	if req.URL.Query().Has("shards") {
		status.Shards = g.Shards()
	}
	return status
}

type processStatus struct {
	OK        bool           `json:"ok"`
	InTrouble []string       `json:"in_trouble"`
	Streams   []streamStatus `json:"streams"`
}

func processHandler(guards []*Guard, passes func(*Guard, health.State) bool) http.Handler {
	guards = slices.Clone(guards)
	if slices.Contains(guards, nil) {
		panic("kclguard: a guard given to Readiness or Liveness is nil")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		process := processStatus{OK: true, InTrouble: []string{}, Streams: []streamStatus{}}
		for _, g := range guards {
			status := g.statusFor(req)
			process.Streams = append(process.Streams, status)
			if !passes(g, status.State) {
				process.OK = false
			}
			if status.State != health.Running {
				process.InTrouble = append(process.InTrouble, status.Stream)
			}
		}
		serveJSON(w, process.OK, process)
	})
}

func serveJSON[T streamStatus | processStatus](w http.ResponseWriter, ok bool, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if !ok {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}
