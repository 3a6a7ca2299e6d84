package simulation

import "slices"

// KnownBreach is a way in which the guard breaks a check today. Without a Situation or a Consumer,
// it stands for any.
type KnownBreach struct {
	Check     Check
	Situation Situation
	Consumer  Consumer
	// Seed shows it, with the recommended set-up.
	Seed uint64
}

// Known lists them. A sweep counts these, and fails on any other breach. A test fails once a
// line's seed no longer shows it. So the change that mends one must delete its line, which makes
// the check binding.
var Known = []KnownBreach{
	{Check: WrongStop, Situation: AsHung, Consumer: Loop, Seed: 1719},
	{Check: WrongStop, Situation: AsHung, Consumer: KCL, Seed: 3810},
	{Check: WrongStop, Situation: AsLockedOut, Consumer: CustomKCL, Seed: 2484},
	{Check: RestartLoop, Situation: AsHung, Seed: 1368},

	{Check: SilentShard, Situation: InABatch, Consumer: CustomKCL, Seed: 1382},
	{Check: SilentShard, Situation: InItsLast, Consumer: CustomKCL, Seed: 1857},
	{Check: SilentShard, Situation: InItsLast, Consumer: Loop, Seed: 1263},
	{Check: SilentShard, Situation: OpenedAgain, Seed: 2311},
	{Check: SilentShard, Situation: InACrashLoop, Seed: 1031},
	{Check: SilentShard, Situation: WithNoReader, Consumer: Loop, Seed: 1155},
	{Check: SilentShard, Situation: BehindItsParent, Seed: 1053},
	{Check: SilentShard, Situation: AfterARestart, Seed: 1496},
	{Check: SilentShard, Situation: NotReleased, Seed: 1871},

	{Check: SilentLag, Situation: InBursts, Seed: 1387},
	{Check: SilentLag, Situation: ChangingHands, Seed: 1649},
	{Check: SilentLag, Situation: InLongBatches, Seed: 1615},
	{Check: SilentLag, Situation: InReplays, Seed: 1001},
	{Check: SilentLag, Situation: WithFanOut, Seed: 1132},
	{Check: WrongLag, Seed: 1325},

	{Check: FalseAlarm, Situation: "hung", Consumer: Loop, Seed: 1026},
	{Check: FalseAlarm, Situation: "unread", Consumer: Loop, Seed: 1140},
	{Check: FalseAlarm, Situation: "unread", Consumer: CustomKCL, Seed: 1738},
	{Check: FalseAlarm, Situation: "behind", Seed: 1178},
	{Check: FalseAlarm, Situation: "unwatched", Seed: 1258},
	{Check: FalseAlarm, Situation: SaysCallFails, Consumer: CustomKCL, Seed: 1563},
	{Check: FalseAlarm, Situation: SaysFailedAfterKMS, Seed: 1954},

	{Check: LostByRestart, Consumer: CustomKCL, Seed: 1713},
	{Check: LostByRestart, Consumer: Loop, Seed: 1513},
	{Check: Rewind, Seed: 1127},

	{Check: NoWarning, Situation: skippedRecords, Seed: 1524},
	{Check: NoWarning, Situation: replayedRecords, Seed: 1938},
	{Check: NoWarning, Situation: secondReader, Seed: 1104},
	{Check: NoWarning, Situation: unsavedRecords, Seed: 1638},
	{Check: NoWarning, Situation: slowStart, Seed: 1834},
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
