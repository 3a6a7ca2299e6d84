package leases

// hold is how the present worker stands to a shard. This file has all of its transitions.
type hold int

const (
	// away means that it has neither the lease nor a reader.
	away hold = iota
	// taken means that it has the lease, and no reader yet, or no longer.
	taken
	// held means that it has both. The Go KCL ends every reader with a release, so this
	// lasts through any batch.
	held
	// unleased means that it has read the shard with no lease in sight.
	unleased
)

func (h hold) hasLease() bool { return h == taken || h == held }

// afterTake is for a renewal too.
func (h hold) afterTake() hold {
	if h == held {
		return held
	}
	return taken
}

// afterRead is for the opening of the shard too.
func (h hold) afterRead() hold {
	if h.hasLease() {
		return held
	}
	return unleased
}

// afterFailedRead leaves the shard held after an error inside a subscription. The SDK reads
// ahead, so a batch may still be in hand.
func (h hold) afterFailedRead(inSubscription bool) hold {
	switch {
	case !h.hasLease():
		return away
	case inSubscription:
		return h
	default:
		return taken
	}
}

func (hold) afterRelease() hold { return away }
