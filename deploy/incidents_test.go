//go:build alerts

package deploy_test

// Each test plays an incident, and says in which minutes which alerts fire.

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
	"github.com/kclguard/kclguard/internal/test/promtool"
)

const (
	firstShard = `shard="shardId-000000000000"`
	several    = `shard="several"`
	anyAlert   = promtool.AnyAlert
)

var (
	empty  = promtool.Empty
	holds  = promtool.Holds
	firing = promtool.Firing
	pages  = promtool.Pages
	panel  = promtool.Query
)

func concerned(pod, labels string) string {
	return fmt.Sprintf("kclguard:concerned{pod=%q,%s}", pod, labels)
}

func forEach(t *testing.T, consumers []consumer, test func(*testing.T, consumer)) {
	for _, c := range consumers {
		t.Run(string(c), func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func TestAHangPagesInMinutesAndEndsWithItsCure(t *testing.T) {
	forEach(t, everyConsumer, func(t *testing.T, c consumer) {
		play(t, 3, func(f *fleet) {
			f.start("a", plan{consumer: c})
			f.until(10)
			f.poison()
			f.until(40)
			close(f.cured)
			f.until(60)
		}).Check(t,
			empty(firing(anyAlert), 0, 15),
			holds(firing("ShardStandsStill", firstShard), 17, 40),
			pages(1, 60),
			empty(firing(anyAlert), 43, 60),
			empty(panel(t, "Time until unread records expire"), 43, 60),
			holds(panel(t, "Each shard's lag")+" > 20 * 60", 32, 40),
			empty(panel(t, "Each shard's lag")+" > 60", 43, 60),
		)
	})
}

// With the KCL, each pod in turn takes the lease that has run out, and hangs too.
func TestABadRecordInAFleetPagesOnce(t *testing.T) {
	forEach(t, []consumer{polling, fanOut, customCheckpointer}, func(t *testing.T, c consumer) {
		play(t, 4, func(f *fleet) {
			for _, pod := range []string{"a", "b", "c"} {
				f.start(pod, plan{consumer: c})
			}
			f.until(10)
			f.poison()
			f.until(50)
			close(f.cured)
			f.until(90)
		}).Check(t, holds(firing("ShardStandsStill", firstShard), 18, 50), pages(1, 90))
	})
}

func TestACrashLoopDoesNotHideABadRecord(t *testing.T) {
	t.Parallel()
	play(t, 2, func(f *fleet) {
		p := plan{consumer: loop}
		f.start("a", p)
		f.until(10)
		f.poison()
		for minute := 12; minute < 60; minute += 6 {
			f.until(minute)
			f.kill("a")
			f.until(minute + 4)
			f.start("a", p)
		}
		f.until(60)
	}).Check(t, holds(firing("ShardStandsStill", firstShard), 25, 60), pages(1, 60))
}

func TestAnOutageOfEveryShardPagesOnce(t *testing.T) {
	forEach(t, everyConsumer, func(t *testing.T, c consumer) {
		play(t, 4, func(f *fleet) {
			a := f.start("a", plan{consumer: c})
			f.until(10)
			a.network.Deny(guardtest.Rule{Operations: []string{"GetRecords", "SubscribeToShard"}, Status: 500})
			f.until(50)
		}).Check(t, holds(firing("ShardStandsStill", several), 23, 50), pages(1, 50))
	})
}

func TestALoopInTwoPodsPagesOnce(t *testing.T) {
	t.Parallel()
	play(t, 3, func(f *fleet) {
		f.start("a", plan{consumer: loop})
		f.until(10)
		f.start("b", plan{consumer: loop})
		f.until(40)
	}).Check(t, holds(firing("RecordsRepeated", `warning="second_reader"`), 23, 40), pages(1, 40))
}

func TestEveryQueryOfTheDashboardHasAResultInSomeIncident(t *testing.T) {
	t.Parallel()
	series := play(t, 2, func(f *fleet) {
		a := f.start("a", plan{consumer: polling, noCheckpoints: true})
		f.until(30)
		allow := a.network.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Status: 500})
		f.until(31)
		allow()
		f.until(35)
		f.poison()
		f.until(45)
		a.network.Deny(guardtest.Rule{Operations: []string{"ListShards"}})
		f.until(50)
	})
	var claims []promtool.Claim
	for _, p := range promtool.Panels(t) {
		for _, query := range p.Queries() {
			if !strings.Contains(query, "kclguard_watch_") { // the command's own tests have those
				claims = append(claims, holds("count_over_time("+query+"[50m:1m])", 50, 50)...)
			}
		}
	}
	series.Check(t, claims)
}

func TestAReaderThatHasEndedPages(t *testing.T) {
	t.Parallel()
	play(t, 3, func(f *fleet) {
		var ends atomic.Bool
		f.start("a", plan{consumer: loop, readerEnds: ends.Load})
		f.until(10)
		ends.Store(true)
		f.until(40)
	}).Check(t,
		holds(firing("ShardStandsStill", firstShard), 17, 40),
		pages(1, 40),
	)
}

func TestThePagesOutlastThePods(t *testing.T) {
	forEach(t, everyConsumer, func(t *testing.T, c consumer) {
		p := plan{consumer: c, guard: kclguard.Config{Retention: 6*time.Hour + 10*time.Minute}}
		play(t, 4, func(f *fleet) {
			f.start("a", p)
			f.until(10)
			f.poison()
			f.until(20)
			f.kill("a")
			f.start("b", p)
			f.until(35)
			f.kill("b")
			f.until(38)
			f.start("c", p)
			f.until(60)
		}).Check(t,
			holds(firing("ShardStandsStill", firstShard), 17, 60),
			holds(firing("RecordsExpiring"), 26, 60),
			pages(2, 60),
		)
	})
}

func TestAConsumerThatHandlesAQuarterPages(t *testing.T) {
	forEach(t, everyConsumer, func(t *testing.T, c consumer) {
		play(t, 2, func(f *fleet) {
			f.start("a", plan{consumer: c, perRecord: 4 * scrapeInterval, kcl: kclmodel.Config{MaxRecords: 1, Lease: 5 * time.Minute}})
			f.until(60)
		}).Check(t,
			holds(firing("ShardStandsStill|ShardFallsBehind", firstShard), 25, 60),
			pages(1, 60),
		)
	})
}

func TestCatchingUpPagesNobody(t *testing.T) {
	t.Parallel()
	play(t, 1, func(f *fleet) {
		f.until(60)
		f.start("a", plan{consumer: polling, perRecord: 25 * time.Second, kcl: kclmodel.Config{MaxRecords: 8}})
		f.until(150)
	}).Check(t, holds("kclguard:shard_lag_seconds > 30 * 60", 65, 150), empty(firing(anyAlert), 0, 150))
}

// The pods have one worker ID, so each takes the other's lease for its own. Neither has room for more.
func TestOneShardReadTwiceAndAnotherNever(t *testing.T) {
	t.Parallel()
	play(t, 2, func(f *fleet) {
		twin := plan{consumer: polling, kcl: kclmodel.Config{WorkerID: "same", MaxLeases: 1}}
		f.start("a1", twin)
		f.until(3)
		f.start("a2", twin)
		f.until(40)
	}).Check(t,
		holds("sum(kclguard_shards_reading) == max(kclguard_shards_open)", 6, 40),
		holds(firing("ShardsUnread"), 21, 40),
		holds(firing("RecordsRepeated", `warning="second_reader"`), 7, 40),
		pages(2, 40),
	)
}

func TestAHangPagesAsASymptomAndNotAsAStop(t *testing.T) {
	forEach(t, everyConsumer, func(t *testing.T, c consumer) {
		play(t, 2, func(f *fleet) {
			f.start("a", plan{consumer: c, noShardSeries: true})
			f.until(10)
			f.poison()
			f.until(30)
			close(f.cured)
			f.until(45)
		}).Check(t,
			holds(firing("ConsumerHasSymptom", `symptom="hung"`), 19, 30),
			pages(1, 45),
			empty(firing(anyAlert), 38, 45),
		)
	})
}

func TestALockOutPagesAndEndsWithItsCure(t *testing.T) {
	denied := guardtest.Rule{Operations: []string{"GetRecords"}}
	for name, cure := range map[string]func(f *fleet, allow func(), p plan){
		"the permission is back": func(_ *fleet, allow func(), _ plan) { allow() },
		"the pod is replaced": func(f *fleet, _ func(), p plan) {
			f.kill("a")
			f.start("b", p)
		},
	} {
		for _, noShardSeries := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", no series for shards: ", noShardSeries), func(t *testing.T) {
				t.Parallel()
				play(t, 2, func(f *fleet) {
					p := plan{consumer: polling, noShardSeries: noShardSeries}
					a := f.start("a", p)
					f.until(10)
					allow := a.network.Deny(denied)
					f.until(30)
					cure(f, allow, p)
					f.until(50)
				}).Check(t,
					empty(firing(anyAlert), 0, 12),
					holds(firing("ConsumerLockedOut"), 16, 30),
					holds(concerned("a", `state="failed"`), 16, 30),
					empty(firing(anyAlert), 35, 50),
					pages(1, 50),
				)
			})
		}
	}
}

// The shard has had no record, so after a throttled read the loop opens it at LATEST again.
func TestRecordsThatAreSkippedPage(t *testing.T) {
	t.Parallel()
	play(t, 1, func(f *fleet) {
		a := f.start("a", plan{consumer: loop, atLatest: true})
		f.feed(0, 0)
		f.until(10)
		allow := a.network.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Code: guardtest.Throttled})
		f.feed(0, 1)
		f.until(11)
		allow()
		f.until(50)
	}).Check(t, holds(firing("RecordsSkipped"), 15, 40), empty(firing(anyAlert), 46, 50))
}

// The worker cannot release its shards, and so skips them. It is stopped for that, but does not end.
func TestAStopThatNoNewWorkerFollowsPages(t *testing.T) {
	t.Parallel()
	play(t, 2, func(f *fleet) {
		a := f.start("a", plan{consumer: polling, slowToStop: true})
		f.until(10)
		allow := a.network.Deny(guardtest.Rule{Operations: []string{"PutItem", "UpdateItem"}, Code: guardtest.Throttled})
		f.until(13)
		allow()
		f.until(30)
		close(f.cured)
		f.until(45)
	}).Check(t,
		holds(firing("WorkerStopped"), 22, 30),
		holds(concerned("a", `state="stopped"`), 22, 30),
		pages(1, 45),
		empty(firing("WorkerStopped"), 34, 45),
	)
}

func TestRecordsThatAreReplayedPage(t *testing.T) {
	t.Parallel()
	play(t, 1, func(f *fleet) {
		a := f.start("a", plan{consumer: polling, noCheckpoints: true})
		f.until(30)
		allow := a.network.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Status: 500})
		f.until(31)
		allow()
		f.until(45)
	}).Check(t, empty(firing(anyAlert), 0, 30), holds(firing("RecordsRepeated", `warning="replayed_records"`), 35, 45))
}

func TestADeployPagesNobody(t *testing.T) {
	forEach(t, everyConsumer, func(t *testing.T, c consumer) {
		play(t, 12, func(f *fleet) {
			f.start("a", plan{consumer: c, version: "1"})
			f.until(20)
			f.start("b", plan{consumer: c, version: "2"})
			f.until(26)
			f.kill("a")
			f.until(70)
		}).Check(t, holds("kclguard:shards_read == 12", 45, 70), empty(firing(anyAlert), 0, 70))
	})
}

// The KCL takes one shard a minute, so the last waits for 20.
func TestAWideFleetThatComesBackPagesNoMore(t *testing.T) {
	for name, tc := range map[string]struct {
		pages     int
		interrupt func(f *fleet, a *pod)
	}{
		"after a deploy with a gap": {0, func(f *fleet, _ *pod) {
			f.kill("a")
			f.until(32)
			f.start("b", plan{consumer: polling})
		}},
		"after it was gone": {1, func(f *fleet, _ *pod) {
			f.kill("a")
			f.until(50)
			f.start("b", plan{consumer: polling})
		}},
		"after a lock-out": {1, func(f *fleet, a *pod) {
			allow := a.network.Deny(guardtest.Rule{})
			f.until(50)
			allow()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			play(t, 20, func(f *fleet) {
				a := f.start("a", plan{consumer: polling})
				f.until(30)
				tc.interrupt(f, a)
				f.until(90)
			}).Check(t, holds("kclguard:shards_read == 20", 80, 90), pages(tc.pages, 90))
		})
	}
}

func TestAReshardPagesNobody(t *testing.T) {
	forEach(t, everyConsumer, func(t *testing.T, c consumer) {
		play(t, 2, func(f *fleet) {
			f.start("a", plan{consumer: c})
			f.until(10)
			f.Reshard(awstest.Stream, 4)
			f.feed(2, 4)
			f.until(50)
		}).Check(t, holds("count(kclguard:shard_moved) == 4", 20, 50), empty(firing(anyAlert), 0, 50))
	})
}

func TestBatchesOfFourMinutesAndAStandbyPageNobody(t *testing.T) {
	forEach(t, []consumer{polling, fanOut, customCheckpointer}, func(t *testing.T, c consumer) {
		unwanted := anyAlert
		if c == fanOut { // each record comes in an event of its own, so it does fall behind
			unwanted = "ShardStandsStill"
		}
		play(t, 1, func(f *fleet) {
			p := plan{consumer: c, perBatch: 4 * time.Minute, kcl: kclmodel.Config{Lease: 10 * time.Minute}}
			f.start("a", p)
			f.until(3)
			f.start("standby", p)
			f.until(70)
		}).Check(t, holds("kclguard:pods == 2", 5, 70), empty(firing(unwanted), 0, 70))
	})
}

func TestAConsumerThatIsGonePages(t *testing.T) {
	t.Parallel()
	play(t, 1, func(f *fleet) {
		f.start("a", plan{consumer: polling})
		f.until(10)
		f.kill("a")
		f.until(30)
	}).Check(t, holds(firing("ConsumerGone"), 16, 30), pages(1, 30))
}
