package lockout

import (
	"errors"
	"slices"
	"strings"

	"github.com/kclguard/kclguard/internal/errtree"
	"github.com/kclguard/kclguard/internal/scope"
)

// Suspects are the denials that can have made the present worker give up.
type Suspects struct {
	open []Streak
	last Streak
}

// Suspects returns a copy, so that no error's own code needs to run under the judge's lock.
func (r *Rule) Suspects() Suspects {
	suspects := Suspects{last: r.lastDenial}
	for _, s := range r.streaks {
		if s.isDenial() && s.Own && (s.refused || !s.over) {
			suspects.open = append(suspects.open, s.Streak)
		}
	}
	return suspects
}

// Blame is rule 9: a worker that gives up over a denial has failed at once. It returns
// the denial that err wraps or quotes. If the worker was starting, the first denial on
// its own stream or tables comes before that, since the Go KCL takes a denied
// DescribeTable for a missing table and reports that CreateTable failed.
func (s Suspects) Blame(err error, starting bool, consumer *scope.Scope) (_ Streak, found bool) {
	failedOnTable := strings.Contains(err.Error(), "CreateTable") || strings.Contains(err.Error(), "DescribeTable")
	isOwn := func(denial Streak) bool {
		return consumer.Owns(denial.Call) || failedOnTable && consumer.MayOwn(denial.Call)
	}
	if i := slices.IndexFunc(s.open, isOwn); starting && i >= 0 {
		return s.open[i], true
	}

	denials := s.open
	if s.last.Class.Terminal() {
		denials = append(slices.Clip(denials), s.last)
	}
	for _, caused := range []func(error, Streak) bool{wraps, namesCall, quotes} {
		for _, denial := range denials {
			if caused(err, denial) {
				return denial, true
			}
		}
	}
	return Streak{}, false
}

func wraps(err error, denial Streak) bool { return errors.Is(err, denial.Err) }

// namesCall reports whether err has the denial's call and code, as the SDK writes them.
func namesCall(err error, denial Streak) bool {
	call := denial.Call.Service + ": " + denial.Call.Operation + ","
	return strings.Contains(err.Error(), call) && strings.Contains(err.Error(), denial.Class.Code)
}

// shortMessage is the length up to which a message could be in an error by chance.
const shortMessage = 20

// quotes reports whether err has AWS's message.
func quotes(err error, denial Streak) bool {
	type described interface {
		error
		ErrorMessage() string
	}
	_, found := errtree.Find(denial.Err, func(e described) bool {
		return len(e.ErrorMessage()) > shortMessage && strings.Contains(err.Error(), e.ErrorMessage())
	})
	return found
}
