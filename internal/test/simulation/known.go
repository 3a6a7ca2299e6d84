package simulation

import "slices"

// KnownBreach is a way in which the guard breaks a check today. Without a Situation or a Consumer,
// it stands for any.
type KnownBreach struct {
	Check     Check
	Situation Situation
	Consumer  Consumer
	// Seed shows it, under Supervise.
	Seed uint64
}

// Known lists them. A sweep counts these, and fails on any other breach. A test fails once a
// line's seed no longer shows it. So the change that mends one must delete its line, which makes
// the check binding.
var Known = []KnownBreach{
	// A long batch counts as a pause, and the consumer then gets twice that before it counts as not reading.
	{Check: MissedStop, Situation: AfterALongBatch, Seed: 2135529},
	// Only a dump of the stacks would show that the earlier reader is still there, and none is taken before a shard is overdue.
	{Check: NoWarning, Situation: secondReader, Consumer: CustomKCL, Seed: 70025},
}

// Covers reports whether a breach is of this kind.
func (k KnownBreach) Covers(b Breach) bool {
	// A shard that is never named is not named at the end of the run either.
	sameCheck := k.Check == b.Check || k.Check == SilentShard && b.Check == NoCure
	return sameCheck && (k.Situation == "" || k.Situation == b.Situation) && (k.Consumer == "" || k.Consumer == b.Consumer)
}

// IsKnown reports whether the breach is on the list.
func (b Breach) IsKnown() bool {
	return slices.ContainsFunc(Known, func(k KnownBreach) bool { return k.Covers(b) })
}
