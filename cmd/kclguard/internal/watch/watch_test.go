package watch_test

import (
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

func assertAbout(t *testing.T, want, got time.Duration) {
	t.Helper()
	assert.InDelta(t, want.Seconds(), got.Seconds(), 2*interval.Seconds())
}

// every does the step that often, with a pause after each.
func every(pause time.Duration, times int, step func()) {
	for range times {
		step()
		pass(pause)
	}
}

func TestAnIdleShardThatIsCaughtUpHasNoLag(t *testing.T) {
	scenario(t, 3, func(t *testing.T, a *account) {
		a.save(0, a.record(0))
		a.record(1) // the consumer has begun after it, at LATEST
		pass(6 * time.Hour)
		a.watch(app)
		assert.Empty(t, a.values(lagSeconds), "it is still walking through the idle hours")

		pass(10 * time.Minute)
		a.calls.take()
		pass(time.Hour)
		assert.Zero(t, a.value(lagSeconds))
		for shard := range 3 {
			assert.LessOrEqual(t, a.age(position, id(shard)), interval)
			assert.LessOrEqual(t, a.age(moved, id(shard)), interval)
		}
		assert.Equal(t, 3*120, a.calls.take().reads)
		assert.Equal(t, 1, a.log.Count("shards have no checkpoint"))
	})
}

func TestACheckpointThatStandsStillHasAGrowingLag(t *testing.T) {
	scenario(t, 2, func(t *testing.T, a *account) {
		a.watch(app)
		every(10*time.Second, 30, func() { a.save(0, a.record(0)) })
		every(10*time.Second, 120, func() {
			a.record(0)
			a.save(1, a.record(1))
		})

		assertAbout(t, 20*time.Minute, a.age(position, id(0)))
		assertAbout(t, 20*time.Minute, a.age(moved, id(0)))
		assertAbout(t, 0, a.age(position, id(1)))
		assert.InDelta(t, 20*60, a.value(lagSeconds), 60)
		assert.Zero(t, a.calls.take().oldRecords)
		assert.Equal(t, 1, a.log.Count(`behind" stream=orders lease_table=`+app+" shard="+id(0)))
	})
}

func TestAConsumerThatHangsInABurstDiffersFromOneThatHasFinishedIt(t *testing.T) {
	for _, size := range []int{5, 2500} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			scenario(t, 2, func(t *testing.T, a *account) {
				a.watch(app)
				a.save(0, a.records(0, size)[size-2])
				a.save(1, a.records(1, size)[size-1])
				pass(time.Hour)
				assertAbout(t, time.Hour, a.age(position, id(0)))
				assertAbout(t, 0, a.age(position, id(1)))
				assert.Zero(t, a.calls.take().oldRecords)
			})
		})
	}
}

func TestABurstTooLargeToReadLeavesNoLagOnceItIsProcessed(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		a.watch(app)
		burst := a.records(0, 7000)
		for done := 100; done <= 1000; done += 100 {
			a.save(0, burst[done])
			pass(interval)
		}
		a.save(0, burst[6999])
		pass(4 * time.Minute)
		assert.Zero(t, a.value(lagSeconds))
	})
}

func TestABacklogIsReadOnceAndItsCheckpointIsSeenToMove(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		var backlog []string
		every(time.Minute, 60, func() { backlog = append(backlog, a.record(0)) })
		a.save(0, backlog[0])
		a.watch(app)
		assertAbout(t, 59*time.Minute, a.age(position))

		for _, checkpoint := range backlog[1:] {
			a.save(0, checkpoint)
			pass(interval)
			assert.LessOrEqual(t, a.age(moved), interval)
		}
		pass(5 * time.Minute)
		assert.Zero(t, a.value(lagSeconds), "it has caught up, though no record has come to show that")
		assert.Equal(t, 1, a.calls.take().oldRecords)
	})
}

func TestARecordThatWasInHandAtTheStartLeavesNoLag(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		records := a.records(0, 3)
		a.save(0, records[0])
		a.watch(app)
		a.save(0, records[2])
		pass(interval)
		assert.Zero(t, a.value(lagSeconds))
	})
}

func TestAHangInABacklogCostsOneMoreOldReadOnlyIfNoRecordComes(t *testing.T) {
	scenario(t, 2, func(t *testing.T, a *account) {
		quiet, busy := a.records(0, 3), a.records(1, 3)
		a.save(0, quiet[0])
		a.save(1, busy[0])
		pass(time.Hour)
		a.watch(app)
		assert.Equal(t, 2, a.calls.take().oldRecords)

		a.save(0, quiet[1])
		a.save(1, busy[1])
		every(time.Minute, 60, func() { a.record(1) })
		assert.Equal(t, 1, a.calls.take().oldRecords)
		for shard := range 2 {
			assertAbout(t, 2*time.Hour, a.age(position, id(shard)))
			assertAbout(t, time.Hour, a.age(moved, id(shard)))
		}
	})
}

func TestTheApplicationsOfAStreamShareTheReadsAtItsTip(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		a.createTable("store", "namespace", "shard_id")
		save := func(application, checkpoint string) {
			a.write("store", map[string]string{"namespace": application + "-orders", "shard_id": id(0), "sequence_number": checkpoint})
		}
		first := a.record(0)
		a.save(0, first)
		save("audit", first)
		save("billing", first)
		a.watch(app, "store/audit", "store/billing")
		a.calls.take()

		every(interval, 20, func() {
			newest := a.record(0)
			a.save(0, newest)
			save("audit", newest)
		})
		assert.Equal(t, 20, a.calls.take().reads)
		assertAbout(t, 0, a.age(position, app))
		assertAbout(t, 0, a.age(position, "audit"))
		assertAbout(t, 10*time.Minute, a.age(position, "billing"))
		assert.Len(t, a.values(reading), 1, "only the KCL's table has owners")
	})
}

func TestAnApplicationThatComesLaterDoesNotBlindTheWatch(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		a.createTable("store", "namespace", "shard_id")
		a.write("store", map[string]string{"namespace": "audit-orders", "shard_id": id(0), "sequence_number": a.record(0)})
		a.watch("store")
		a.write("store", map[string]string{"namespace": "billing-orders", "shard_id": id(0), "sequence_number": a.record(0)})
		pass(10 * time.Minute)
		assertAbout(t, 10*time.Minute, a.age(position))
	})
}

func TestWhileItIsBlindItServesNoLagAndLogsTheRemedyOnce(t *testing.T) {
	for name, fault := range map[string]struct {
		guardtest.Rule
		says string
	}{
		"the table":   {guardtest.Rule{Operations: []string{"Scan"}}, "Grant dynamodb:Scan"},
		"the listing": {guardtest.Rule{Operations: []string{"ListShards"}}, "Grant kinesis:ListShards"},
		"the reads":   {guardtest.Rule{Operations: []string{"GetRecords"}}, "policy -for watch"},
		"the key":     {guardtest.Rule{Operations: []string{"GetRecords"}, Code: guardtest.KMSAccessDenied}, "Grant kms:Decrypt"},
		"one shard":   {guardtest.Rule{Operations: []string{"GetRecords"}, Shard: id(1), Status: 500}, "cannot see"},
		"no answer":   {guardtest.Rule{Operations: []string{"GetRecords"}, Hang: true}, "Raise -timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, 3, func(t *testing.T, a *account) {
				hung := a.record(0)
				a.save(0, hung)
				a.save(2, a.record(2))
				a.watch(app)
				flow := func() {
					a.record(0)
					a.save(1, a.record(1))
				}
				every(time.Minute, 20, flow)

				network := a.network
				if fault.Shard != "" { // only the backend knows an iterator's shard
					network = a.Client
					flow = func() { a.record(0) }
				}
				allow := network.Deny(fault.Rule)
				every(time.Minute, 2, flow)
				assert.Empty(t, a.values(lagSeconds))
				assert.Empty(t, a.values(position, id(1)))
				every(time.Minute, 18, flow)
				assertAbout(t, 20*time.Minute, a.age(lastSuccess))
				assert.Equal(t, 1, a.log.Count(fault.says))

				allow()
				every(time.Minute, 2, flow)
				assertAbout(t, 0, a.age(lastSuccess))
				assertAbout(t, 42*time.Minute, a.age(position, id(0)))
				assertAbout(t, 0, a.age(position, id(1)))
				assertAbout(t, 0, a.age(position, id(2)))
				assert.Zero(t, a.calls.take().oldRecords)
			})
		})
	}
}

func TestAnIteratorThatHasOutlastedAnOutageReadsNoOldRecord(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		flow := func() { a.save(0, a.record(0)) }
		a.watch(app)
		every(10*time.Second, 10, flow)
		allow := a.network.Deny(guardtest.Rule{Operations: []string{"GetRecords"}})
		every(10*time.Second, 21, flow)
		allow()
		every(10*time.Second, 4, flow)
		assertAbout(t, 0, a.age(position))
		assert.Zero(t, a.calls.take().oldRecords)
	})
}

func TestAConsumerThatWasNeverSeenSaysSo(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		a.createTable("foreign", "ShardID")
		a.lease("foreign", 0, "99999999999999999999999", time.Hour)
		a.createTable("groups", "namespace", "shard_id")
		a.write("groups", map[string]string{"namespace": "g#orders", "shard_id": "LEASE#" + id(0), "lease_owner": "pod"})
		a.createTable("silent", "ShardID")
		a.network.Deny(guardtest.Rule{Target: "table/silent", Hang: true})
		a.watch(app, "missing", "foreign", "groups", "silent")
		every(time.Minute, 10, func() { a.save(0, a.record(0)) })

		assertAbout(t, 0, a.age(position, app))
		for table, says := range map[string]string{
			"missing": "Check the table's name", "foreign": "refuses the checkpoint", "groups": "none of their checkpoints", "silent": "Raise -timeout",
		} {
			assert.Zero(t, a.value(lastSuccess, table), table)
			assert.Empty(t, a.values(lagSeconds, table), table)
			assert.Equal(t, 1, a.log.Count(says), table)
		}
	})
}

func TestTheLagNeedsNoRetention(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		allow := a.network.Deny(guardtest.Rule{Operations: []string{"DescribeStreamSummary"}})
		a.watch(app)
		pass(time.Hour)
		assert.Zero(t, a.value(lagSeconds))
		assert.Equal(t, 1, a.log.Count("Grant kinesis:DescribeStreamSummary"))
		allow()
		pass(time.Minute)
		assert.InDelta(t, 24*3600, a.value("kclguard_retention_seconds"), 0)
	})
}

func TestAChildStandsStillOnlyOnceItsParentHasNoRecordLeft(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		a.save(0, a.record(0))
		a.watch(app)
		last := a.record(0)
		a.Reshard(awstest.Stream, 2)
		first := a.record(1)
		pass(10 * time.Minute)
		assertAbout(t, 10*time.Minute, a.age(moved, id(0)))
		assertAbout(t, 10*time.Minute, a.age(position, id(1)))
		assertAbout(t, 0, a.age(moved, id(1)))
		assert.InDelta(t, 1, a.value(shardsOpen), 0)

		a.save(0, last) // and it is never marked finished
		pass(10 * time.Minute)
		assert.Empty(t, a.values(position, id(0)))
		assertAbout(t, 10*time.Minute, a.age(moved, id(1)))
		assert.InDelta(t, 2, a.value(shardsOpen), 0)

		a.save(0, "SHARD_END")
		a.save(1, first)
		pass(2 * time.Minute)
		assert.Zero(t, a.value(lagSeconds))
		shards, _ := a.watcher.Remembered()
		assert.Equal(t, 2, shards)
	})
}

func TestACheckpointThatGoesBackTakesThePositionWithIt(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		var saved []string
		step := func() {
			saved = append(saved, a.record(0))
			a.save(0, saved[len(saved)-1])
		}
		every(time.Minute, 60, step)
		a.watch(app)
		every(time.Minute, 10, step)

		a.save(0, saved[66])
		pass(interval)
		assertAbout(t, 3*time.Minute+interval, a.age(position))
		assert.Zero(t, a.calls.take().oldRecords)

		a.save(0, saved[9])
		pass(interval)
		assertAbout(t, 61*time.Minute, a.age(position))
		assert.Equal(t, 1, a.calls.take().oldRecords)
	})
}

func TestAFirstCheckpointShowsTheBacklogOfAShardThatHadNone(t *testing.T) {
	scenario(t, 2, func(t *testing.T, a *account) {
		backlog := a.records(0, 3)
		a.record(1)
		a.save(1, "TRIM_HORIZON")
		pass(time.Hour)
		a.watch(app)
		assertAbout(t, 0, a.age(position, id(0)))
		assertAbout(t, time.Hour, a.age(position, id(1)))

		a.save(0, backlog[0])
		pass(interval)
		assertAbout(t, time.Hour, a.age(position, id(0)))
	})
}

func TestAJavaWorkerMovesWithinARecordAndLivesByItsCounter(t *testing.T) {
	scenario(t, 1, func(t *testing.T, a *account) {
		a.createTable("java", "leaseKey")
		checkpoint, writes := a.records(0, 2)[0], 0
		save := func() {
			writes++
			n := "#" + strconv.Itoa(writes)
			a.write("java", map[string]string{"leaseKey": id(0), "leaseOwner": "pod", "checkpoint": checkpoint, "leaseCounter": n, "checkpointSubSequenceNumber": n})
		}
		save()
		a.watch("java")
		every(time.Minute, 10, save)
		assertAbout(t, time.Minute, a.age(moved))
		assert.Equal(t, []float64{1}, a.values(reading))
		pass(6 * time.Minute)
		assert.Equal(t, []float64{0}, a.values(reading))
	})
}

func TestAnOwnerThatWorksOnAfterItsLeaseHasRunOutIsAReader(t *testing.T) {
	scenario(t, 2, func(t *testing.T, a *account) {
		a.save(1, a.record(1))
		a.watch(app)
		every(2*time.Minute, 3, func() { a.lease(app, 0, a.record(0), 10*time.Second) })
		a.lease(app, 1, a.record(1), 10*time.Second)
		pass(time.Minute)
		assert.Equal(t, []float64{1, 0}, a.values(reading))
		pass(5 * time.Minute)
		assert.Equal(t, []float64{0, 0}, a.values(reading))
	})
}

func TestMemoryIsBoundedWhileAShardHangs(t *testing.T) {
	scenario(t, 2, func(t *testing.T, a *account) {
		a.save(0, a.record(0))
		a.watch(app)
		var backlog []string
		every(interval, 24*120, func() {
			backlog = append(backlog, a.record(0))
			a.save(1, a.record(1))
		})
		_, stretches := a.watcher.Remembered()
		assert.LessOrEqual(t, stretches, 1000+10)
		assertAbout(t, 24*time.Hour, a.age(position, id(0)))

		a.save(0, backlog[len(backlog)-10*120])
		pass(interval)
		assert.InDelta(t, 10*60+1, a.age(position, id(0)).Minutes(), 2, "a thinned trail errs by its coarseness, towards more lag")
	})
}

// BenchmarkRound has a record come on each shard before each round, which is the dearest steady case. The time includes that of guardtest.
func BenchmarkRound(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, shards := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(shards), func(b *testing.B) {
			a := newAccount(b, shards)
			a.createTable(app, "ShardID")
			for shard := range shards {
				a.save(shard, a.record(shard))
			}
			a.newWatcher(app)
			a.watcher.Look(b.Context())
			a.calls.take()

			for b.Loop() {
				b.StopTimer()
				a.Put(awstest.Stream, make([]string, shards)...)
				b.StartTimer()
				a.watcher.Look(b.Context())
			}
			b.ReportMetric(float64(a.calls.take().all)/float64(b.N), "calls/op")
			require.Len(b, a.values(position), shards)

			with := heap()
			a.newWatcher()
			b.ReportMetric((with-heap())/1e6, "MB-held")
			runtime.KeepAlive(a)
		})
	}
}
