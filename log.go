package kclguard

import (
	"log/slog"
	"slices"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/judge/lockout"
	"github.com/kclguard/kclguard/internal/judge/progress"
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/symptom"
)

// A problem is logged when it begins and when it ends, and not at every attempt. All
// here needs the reporter's lock.

type logRecord struct {
	level   slog.Level
	message string
	attrs   []slog.Attr
}

func (r *reporter) log(level slog.Level, message string, attrs ...slog.Attr) {
	r.logs = append(r.logs, logRecord{level, message, attrs})
}

const notWatched = "the worker's calls are not watched"

func (r *reporter) logBeginning(p *problem) {
	message := "denial began"
	switch {
	case p.Stuck:
		message = "shard stuck"
	case p.Symptom == health.Unwatched:
		message = notWatched
	case p.Symptom != "":
		message = "shard " + string(p.Symptom)
	case p.Kind == "":
		message = "lasting error began"
	}
	r.logProblem(slog.LevelWarn, message, p.Problem)
}

func (r *reporter) logCure(p *problem) {
	switch {
	case p.Stuck:
		r.log(slog.LevelInfo, "shard no longer stuck", slog.String("shard", p.Shard))
	case p.Symptom == health.Unwatched:
		r.log(slog.LevelInfo, "the worker's calls are watched")
	default:
		r.log(slog.LevelInfo, "shard no longer "+string(p.Symptom), slog.String("shard", p.Shard))
	}
}

// warnings has the name by which each is counted, and its words.
var warnings = map[progress.Warning]struct{ name, message, remedy string }{
	progress.SkippedRecords: {"skipped_records", "records may have been skipped",
		"The shard was opened at LATEST, although it or its parent had been read. Set the initial position to TRIM_HORIZON, and checkpoint every shard."},
	progress.LeaseLapses: {"lease_lapsed", "a lease keeps running out",
		"A peer may process the same records. Make the lease (FailoverTimeMillis) longer than a batch."},
	progress.NoTableCalls: {"", notWatched, symptom.TableAdvice},
}

func (r *reporter) logNotices() {
	notices := r.judge.TakeNotices()
	for _, ending := range notices.Endings {
		r.logEnding(ending)
	}
	for _, n := range notices.Warnings {
		w := warnings[n.Warning]
		r.log(slog.LevelWarn, w.message, present(slog.String("shard", redact.Text(n.Shard)), slog.String("remedy", w.remedy))...)
	}
}

func (r *reporter) logEnding(ending lockout.Ending) {
	s := ending.Streak
	message := "lasting error ended"
	if s.Class.Terminal() {
		message = "denial ended"
	}
	reason := "the calls ceased"
	if ending.Succeeded {
		reason = "a call succeeded"
	}
	r.log(slog.LevelInfo, message,
		slog.String("reason", reason),
		slog.String("service", s.Call.Service),
		slog.String("operation", s.Call.Operation),
		slog.String("target", redact.Text(detector.Call(s.Call).Target())),
		slog.String("code", redact.Text(s.Class.Code)),
		slog.String("after", r.cfg.Clock.Now().Sub(s.Since).Round(time.Millisecond).String()),
	)
}

// logProblem uses the names of the JSON.
func (r *reporter) logProblem(level slog.Level, message string, p health.Problem) {
	r.log(level, message, present(
		slog.String("symptom", string(p.Symptom)), slog.String("kind", string(p.Kind)),
		slog.String("service", p.Service), slog.String("operation", p.Operation), slog.String("target", p.Target), slog.String("shard", p.Shard),
		slog.String("role", string(p.Role)), slog.Time("since", p.Since), slog.Time("expires_at", p.ExpiresAt),
		slog.String("code", p.Code), slog.String("message", p.Message), slog.String("request_id", p.RequestID),
		slog.String("principal", p.Principal), slog.String("action", p.Action), slog.String("resource", p.Resource),
		slog.String("policy_type", p.PolicyType), slog.String("policy_arn", p.PolicyARN), slog.Bool("explicit_deny", p.ExplicitDeny),
		slog.String("remedy", p.Remedy),
	)...)
}

func present(attrs ...slog.Attr) []slog.Attr {
	return slices.DeleteFunc(attrs, func(a slog.Attr) bool {
		return a.Value.Equal(slog.StringValue("")) || a.Value.Equal(slog.TimeValue(time.Time{}))
	})
}
