package survey

// This file decides each shard's state. It makes no call.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/lease"
)

// findFinished goes by the table alone. Only a closed shard can be finished.
func (s *survey) findFinished() {
	followed := s.ancestorsOfRows()
	for _, sh := range s.shards {
		switch {
		case !sh.closed:
		case sh.entry.Finished:
			sh.finished = true
		case s.layout.Ending == lease.Deletes:
			sh.finished = !sh.hasLease
		case s.layout.Ending == lease.MarksThenDeletes:
			sh.finished = !sh.hasLease && followed[sh]
		case s.layout.Ending == lease.Leaves: // harlow itself goes by this
			sh.finished = followed[sh]
		}
	}
}

// ancestorsOfRows returns the shards that have a descendant in the table.
func (s *survey) ancestorsOfRows() map[*shard]bool {
	ancestors := map[*shard]bool{}
	var climb func(*shard)
	climb = func(sh *shard) {
		for _, parent := range sh.parents {
			if !ancestors[parent] {
				ancestors[parent] = true
				climb(parent)
			}
		}
	}
	for _, sh := range s.shards {
		if sh.hasLease || sh.entry.Checkpoint != "" {
			climb(sh)
		}
	}
	return ancestors
}

// reviewFinished is for a library that marks no shard finished. A read then shows which are.
func (s *survey) reviewFinished() {
	if s.layout.Ending != lease.Leaves {
		return
	}
	for _, sh := range s.shards {
		sh.passedOver = sh.finished && !sh.oldest.IsZero()
		sh.finished = sh.atEnd || sh.finished && !sh.passedOver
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
	beforeTheStart := fact.IsLater(sh.start, sh.entry.Checkpoint)
	atTheHorizon := s.retention > 0 && sh.reach >= s.retention-retentionMargin
	return sh.hasSequenceNumber() && !sh.refused && (beforeTheStart || atTheHorizon)
}

func (s *survey) stateOf(sh *shard) (State, fault) {
	switch {
	case sh.refused || sh.entry.Finished: // and yet it is open
		return Unread, foreignCheckpoint
	case sh.passedOver:
		return Unread, passedOver
	case s.waits(sh):
		return Waiting, waitsForParent
	case !s.layout.HasOwners() && sh.measured:
		return Unknown, none
	case !s.layout.HasOwners():
		return Unknown, noOwnersInTable
	case !sh.hasLease:
		return Unread, noLease
	case sh.entry.Owner == "":
		return Unread, freeLease
	default:
		return s.stateOfOwner(sh)
	}
}

// waits is false for a child that has a checkpoint of its own, whatever its parents.
func (s *survey) waits(sh *shard) bool {
	unfinished := func(parent *shard) bool { return !parent.finished }
	return s.layout.ChildrenWait && !sh.hasSequenceNumber() && slices.ContainsFunc(sh.parents, unfinished)
}

// renewalsToCompare is how often some lease must have been renewed, to show that another is not.
const renewalsToCompare = 2

func (s *survey) stateOfOwner(sh *shard) (State, fault) {
	switch {
	case sh.renewals > 0 || sh.entry.Until.After(sh.seenAt):
		return Reading, none
	case !sh.entry.Until.IsZero() || sh.entry.Counter != "" && s.mostRenewals >= renewalsToCompare:
		return Unread, leaseRunOut
	default:
		return Unknown, ownerUnproven
	}
}

func (s *survey) faultOfEnd(sh *shard, state State) fault {
	switch {
	case !sh.closed || state != Unread || sh.passedOver:
		return none
	case sh.atEnd:
		return neverMarked
	default:
		return closedUnfinished
	}
}

func (s *survey) faultOfLag(sh *shard, state State) fault {
	// A child must be read from its first record. Any other shard may have been begun at LATEST.
	startIsKnown := sh.hasSequenceNumber() || sh.entry.Checkpoint == "TRIM_HORIZON" || state == Waiting
	switch {
	case s.Lag && !s.layout.HasCheckpoints() && !s.seesCheckpoints:
		return noCheckpointsInTable
	case sh.lag <= s.MaxLag:
		return none
	case startIsKnown:
		return behind
	default:
		return noCheckpoint
	}
}
