package judge

import (
	"errors"
	"slices"
	"strings"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/errtree"
)

// Blame is rule 9: a worker that gives up over a denial has failed at once. It returns
// the denial that err wraps or quotes. If the worker was starting, the first denial on
// its own stream or tables comes before that, since the Go KCL takes a denied
// DescribeTable for a missing table and reports that CreateTable failed.
func (j *Judge) Blame(err error, starting bool) (_ detector.Streak, found bool) {
	j.mu.Lock()
	denials, last := j.lockout.OwnDenials()
	j.mu.Unlock() // no error's own code may run under the lock

	failedOnTable := strings.Contains(err.Error(), "CreateTable") || strings.Contains(err.Error(), "DescribeTable")
	isOwn := func(denial detector.Streak) bool {
		return j.Owns(denial.Call) || failedOnTable && j.MayOwn(denial.Call)
	}
	if i := slices.IndexFunc(denials, isOwn); starting && i >= 0 {
		return denials[i], true
	}

	if last.Class.Terminal() {
		denials = append(denials, last)
	}
	for _, caused := range []func(error, detector.Streak) bool{wraps, namesCall, quotes} {
		for _, denial := range denials {
			if caused(err, denial) {
				return denial, true
			}
		}
	}
	return detector.Streak{}, false
}

func wraps(err error, denial detector.Streak) bool { return errors.Is(err, denial.Err) }

// namesCall reports whether err has the denial's call and code, as the SDK writes them.
func namesCall(err error, denial detector.Streak) bool {
	call := denial.Call.Service + ": " + denial.Call.Operation + ","
	return strings.Contains(err.Error(), call) && strings.Contains(err.Error(), denial.Class.Code)
}

// shortMessage is the length up to which a message could be in an error by chance.
const shortMessage = 20

// quotes reports whether err has AWS's message.
func quotes(err error, denial detector.Streak) bool {
	type described interface {
		error
		ErrorMessage() string
	}
	_, found := errtree.Find(denial.Err, func(e described) bool {
		return len(e.ErrorMessage()) > shortMessage && strings.Contains(err.Error(), e.ErrorMessage())
	})
	return found
}
