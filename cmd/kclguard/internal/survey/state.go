package survey

// This file decides each shard's state. It makes no call.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/redact"
)

// reviewFinished is for a library that marks no shard finished. A read then shows which are.
func (s *survey) reviewFinished() {
	if s.Layout.Ending != lease.Leaves {
		return
	}
	for _, sh := range s.shards {
		sh.passedOver = sh.Finished && !sh.oldest.IsZero()
		sh.Finished = sh.atEnd || sh.Finished && !sh.passedOver
	}
}

// judge is for an unfinished shard.
func (s *survey) judge(sh *shard) (State, []fault) {
	state, cause := s.stateOf(sh)
	faults := []fault{cause, s.faultOfEnd(sh, state), s.faultOfLag(sh, state)}
	if s.isPastRetention(sh) {
		faults = append(faults, pastRetention)
	}
	if sh.failure != nil {
		faults = append(faults, notTried)
	}
	return state, slices.DeleteFunc(faults, func(f fault) bool { return f == none })
}

// retentionMargin is how near the retention a first read must be. It has searched a stretch of the shard already.
const retentionMargin = 10 * time.Minute

func (s *survey) isPastRetention(sh *shard) bool {
	beforeTheStart := fact.IsLater(sh.Start, sh.Entry.Checkpoint)
	atTheHorizon := s.retention > 0 && sh.reach >= s.retention-retentionMargin
	return sh.HasSequenceNumber() && !sh.refused && (beforeTheStart || atTheHorizon)
}

func (s *survey) stateOf(sh *shard) (State, fault) {
	switch {
	case sh.refused || sh.Entry.Finished: // and yet it is open
		return Unread, foreignCheckpoint
	case sh.passedOver:
		return Unread, passedOver
	case s.Waits(sh.Shard):
		return Waiting, waitsForParent
	case !s.Layout.HasOwners() && sh.measured:
		return Unknown, none
	case !s.Layout.HasOwners():
		return Unknown, noOwnersInTable
	case !sh.HasLease && s.Layout == lease.JavaKCL:
		return Unread, noJavaLease
	case !sh.HasLease:
		return Unread, noLease
	case sh.Entry.Owner == "":
		return Unread, freeLease
	default:
		return s.stateOfOwner(sh)
	}
}

// renewalsToCompare is how often some lease must have been renewed, to show that another is not.
const renewalsToCompare = 2

func (s *survey) stateOfOwner(sh *shard) (State, fault) {
	switch {
	case sh.counterHasRisen() || sh.Entry.Until.After(sh.SeenAt):
		return Reading, none
	case !s.Layout.RenewsWhenIdle() && !sh.measured:
		return Unknown, ownerMayBeIdle
	case !s.Layout.RenewsWhenIdle() && (sh.lag <= lease.KinsumerLease || !sh.HasSequenceNumber()):
		return Unknown, none
	case !sh.Entry.Until.IsZero() || sh.Entry.Counter != "" && s.mostRenewals >= renewalsToCompare:
		return Unread, leaseRunOut
	default:
		return Unknown, ownerUnproven
	}
}

func (s *survey) faultOfEnd(sh *shard, state State) fault {
	switch {
	case !sh.Closed || state != Unread || sh.passedOver:
		return none
	case sh.atEnd:
		return neverMarked
	default:
		return closedUnfinished
	}
}

// maxStill is for how long deploy/alerts.yaml lets a shard stand still.
const maxStill = 6 * time.Minute

func (s *survey) faultOfLag(sh *shard, state State) fault {
	// A child must be read from its first record. Any other shard may have been begun at LATEST.
	startIsKnown := sh.HasSequenceNumber() || sh.Entry.Checkpoint == fact.TrimHorizon || state == Waiting
	switch {
	case s.Lag && !s.HasCheckpoints:
		return noCheckpointsInTable
	case sh.lag <= s.MaxLag && sh.lag > maxStill && startIsKnown:
		return mayStandStill
	case sh.lag <= s.MaxLag:
		return none
	case startIsKnown:
		return behind
	default:
		return noCheckpoint
	}
}

// leftWithoutARow returns the closed shards that count as finished only since they have no row.
func (s *survey) leftWithoutARow() (ids []string) {
	for id, sh := range s.shards {
		if sh.Finished && s.Layout.Ending == lease.Deletes {
			ids = append(ids, redact.Text(id))
		}
	}
	slices.Sort(ids)
	return ids
}
