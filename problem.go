package kclguard

import (
	"cmp"
	"slices"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/shards"
	"github.com/kclguard/kclguard/internal/symptom"
)

const (
	unknownRemedy = "kclguard does not know the cause of this error. Look up its code and message in the API reference of the call, " +
		"and check the AWS Health Dashboard. If it lasts, give AWS Support the request ID."

	stallAdvice = "The worker has stopped retrying and needs a restart, even if the permission is back. "

	denialKind = "denial"
)

// problem is a streak or a finding with its diagnosis, which is too costly to redo at
// each change.
type problem struct {
	health.Problem
	brief string // for the status's message
	shape judge.Trouble
}

func (p *problem) kind() string {
	if p.Kind != "" {
		return denialKind
	}
	return cmp.Or(string(p.Symptom), "error")
}

// problemKey stays the same for as long as a problem lasts.
type problemKey struct {
	call    detector.Call
	denial  bool
	finding shards.Finding
	shard   string
}

func keyOf(t judge.Trouble) problemKey {
	if t.Finding != shards.Well {
		return problemKey{finding: t.Finding, shard: t.Shard}
	}
	return problemKey{call: t.Call, denial: t.Class.Terminal()}
}

// list sets the problems, and logs how they differ from the last. It needs the lock.
func (r *reporter) list(snap judge.Snapshot) {
	r.logNotices()
	old := make(map[problemKey]*problem, len(r.problems))
	for i := range r.problems {
		old[keyOf(r.problems[i].shape)] = &r.problems[i]
	}
	problems := make([]problem, 0, len(snap.Streaks)+len(snap.Troubles))
	add := func(t judge.Trouble) {
		was := old[keyOf(t)]
		delete(old, keyOf(t))
		if was != nil && was.shape == shapeOf(t) {
			problems = append(problems, *was)
			return
		}
		p := r.diagnose(t, snap.Sightings)
		problems = append(problems, p)
		if was == nil {
			r.logBeginning(&p)
		}
	}
	for _, s := range snap.Streaks {
		add(judge.Trouble{Streak: s})
	}
	for _, t := range snap.Troubles {
		add(t)
	}
	for i := range r.problems {
		if p := &r.problems[i]; old[keyOf(p.shape)] != nil && p.Symptom != "" {
			r.logCure(p)
		}
	}
	slices.SortStableFunc(problems, func(a, b problem) int { return a.Since.Compare(b.Since) })
	r.problems = problems
	r.progress = r.judge.Progress()
}

// shapeOf leaves out what differs between the attempts of one problem.
func shapeOf(t judge.Trouble) judge.Trouble {
	t.Last = t.Since
	t.Err = nil
	return t
}

// dropFindings forgets an old worker's, without calling them cured.
func (r *reporter) dropFindings() {
	r.problems = slices.DeleteFunc(r.problems, func(p problem) bool { return p.Symptom != "" })
}

// diagnose gives every problem a remedy.
func (r *reporter) diagnose(t judge.Trouble, seen shards.Sightings) problem {
	d := diagnosis.Explain(t.Call, r.credentials.Annotate(t.Err), r.cfg.Codes)
	p := problem{shape: shapeOf(t), Problem: health.Problem{Diagnosis: d, Role: t.Role, Since: t.Since, Shard: redact.Text(t.Shard)}}
	call := diagnosis.Diagnosis{Service: d.Service, Operation: d.Operation, Target: d.Target}.String()
	p.Remedy = cmp.Or(d.Remedy, unknownRemedy)
	switch {
	case t.Finding != shards.Well:
		p.Problem, p.brief = symptom.Explain(p.Problem, t, d.Remedy, r.settingOf(seen))
	case t.Silent:
		p.brief = "the consumer has made no call since " + call + " was denied"
		p.Remedy = stallAdvice + p.Remedy
	case d.Kind == "":
		p.brief = call + " keeps failing"
	default:
		p.brief = call + " is denied (" + d.Code + ")"
	}
	return p
}

func (r *reporter) settingOf(seen shards.Sightings) symptom.Setting {
	return symptom.Setting{
		Stream:       r.cfg.Stream,
		LeaseTable:   r.cfg.LeaseTable,
		MaxBatchTime: r.judge.Times.MaxBatchTime,
		ProbeLeases:  !r.cfg.DisableProbes,
		Sightings:    seen,
	}
}
