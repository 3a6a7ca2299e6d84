package kclguard

import (
	"log/slog"
	"slices"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/shards"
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

func (r *reporter) logBeginning(p *problem) {
	message := "denial began"
	switch {
	case p.Stuck:
		message = "shard stuck"
	case p.Symptom == health.Unwatched:
		message = symptom.NotWatched
	case p.Symptom != "":
		message = "shard " + string(p.Symptom)
	case p.Kind == "":
		message = "lasting error began"
	}
	if p.Symptom == "" {
		r.logProblem(slog.LevelWarn, message, p.Problem)
	} else {
		stack := present(slog.String("stack", p.Stack)) // it is long, so no later line repeats it
		r.logOfShard(slog.LevelWarn, message, append(attrsOf(p.Problem), stack...)...)
	}
}

func (r *reporter) logCure(p *problem) {
	switch {
	case p.Stuck:
		r.logOfShard(slog.LevelInfo, "shard no longer stuck", slog.String("shard", p.Shard))
	case p.Symptom == health.Unwatched:
		r.log(slog.LevelInfo, "the worker's calls are watched")
	default:
		r.logOfShard(slog.LevelInfo, "shard no longer "+string(p.Symptom), slog.String("shard", p.Shard))
	}
}

func (r *reporter) logNotices() {
	notices := r.judge.TakeNotices()
	for _, ending := range notices.Endings {
		r.logEnding(ending)
	}
	for _, n := range notices.Warnings {
		r.logWarning(n)
	}
}

func (r *reporter) logWarning(n shards.Notice) {
	w := symptom.Warnings[n.Warning]
	attrs := present(
		slog.String("warning", w.Name),
		slog.String("shard", redact.Text(n.Shard)),
		slog.Time("from", n.From.UTC()),
		slog.Time("until", n.Until.UTC()),
	)
	if n.Waiting > 0 {
		attrs = append(attrs, slog.Int("shards_waiting", n.Waiting), slog.String("longest_wait", n.Until.Sub(n.From).String()))
	}
	attrs = append(attrs, slog.String("remedy", w.Remedy))
	if n.Warning.IsGap() { // only its own line tells which records to get back
		r.log(slog.LevelWarn, w.Message, attrs...)
	} else {
		r.logOfShard(slog.LevelWarn, w.Message, attrs...)
	}
}

// logCarry takes the lock.
func (r *reporter) logCarry(shard string, at fact.Position) {
	attrs := present(
		slog.String("shard", redact.Text(shard)),
		slog.String("position", at.Type),
		slog.String("sequence_number", redact.Text(at.SequenceNumber)),
		slog.Time("from", at.Timestamp),
	)
	r.change(func() { r.logOfShard(slog.LevelInfo, "position carried over", attrs...) })
}

func (r *reporter) logEnding(ending detector.Ending) {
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
		slog.String("target", redact.Text(s.Call.Target())),
		slog.String("code", redact.Text(s.Class.Code)),
		slog.String("after", r.cfg.Clock.Now().Sub(s.Since).Round(time.Millisecond).String()),
	)
}

func (r *reporter) logProblem(level slog.Level, message string, p health.Problem) {
	r.log(level, message, attrsOf(p)...)
}

// attrsOf uses the names of the JSON.
func attrsOf(p health.Problem) []slog.Attr {
	return present(
		slog.String("symptom", string(p.Symptom)), slog.String("kind", string(p.Kind)),
		slog.String("service", p.Service), slog.String("operation", p.Operation), slog.String("target", p.Target), slog.String("shard", p.Shard),
		slog.String("role", string(p.Role)), slog.Time("since", p.Since), slog.Time("expires_at", p.ExpiresAt),
		slog.String("code", p.Code), slog.String("message", p.Message), slog.String("request_id", p.RequestID),
		slog.String("principal", p.Principal), slog.String("action", p.Action), slog.String("resource", p.Resource),
		slog.String("policy_type", p.PolicyType), slog.String("policy_arn", p.PolicyARN), slog.Bool("explicit_deny", p.ExplicitDeny),
		slog.String("sequence_number", p.SequenceNumber), slog.String("remedy", p.Remedy),
	)
}

func present(attrs ...slog.Attr) []slog.Attr {
	return slices.DeleteFunc(attrs, func(a slog.Attr) bool {
		return a.Value.Equal(slog.StringValue("")) || a.Value.Equal(slog.TimeValue(time.Time{}))
	})
}
