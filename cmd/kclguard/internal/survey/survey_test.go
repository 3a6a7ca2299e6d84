package survey_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/survey"
	"github.com/kclguard/kclguard/guardtest"
)

var goKCL = []string{"ShardID"}

const live = 1000 * time.Hour

func TestRowsInTroubleComeFirstAndNoRecordIsRead(t *testing.T) {
	scenario(t, 6, goKCL, func(t *testing.T, a *account) {
		a.lease(0, "a", a.record(0), live)
		a.lease(1, "dead", a.record(1), -time.Second)
		a.lease(2, "", a.record(2), live)
		a.lease(4, "a", a.record(0), live)
		a.lease(5, "a", "SHARD_END", live)
		a.Deny(guardtest.Rule{Operations: []string{"GetRecords", "PutItem", "UpdateItem", "DeleteItem"}})

		report := a.run()
		assert.Equal(t, survey.InTrouble, report.Verdict)
		assert.Equal(t, []string{
			"1 unread dead: lease has run out",
			"2 unread: no owner",
			"3 unread: no lease",
			"4 unread a: foreign checkpoint",
			"5 unread a: foreign checkpoint",
			"0 reading a",
		}, rows(report))
		assert.Len(t, report.Findings, 4)
	})
}

func TestChildrenWaitForTheirParent(t *testing.T) {
	scenario(t, 1, goKCL, func(t *testing.T, a *account) {
		last := a.record(0)
		a.Reshard("orders", 2)
		a.lease(0, "a", last, live)
		a.lease(1, "b", "", -time.Minute) // a child that waits renews no lease
		assert.Equal(t, survey.Well, a.run().Verdict)

		a.lease(0, "", last, live)
		assert.Equal(t, []string{"0 unread: no owner; closed", "1 waiting b: waits for a parent", "2 waiting: waits for a parent"}, rows(a.run()))
		a.Lag = true
		assert.Equal(t, "0 unread: no owner; end not marked", rows(a.run())[0])

		a.lease(0, "", "SHARD_END", live)
		assert.Equal(t, []string{"1 unread b: lease has run out", "2 unread: no lease"}, rows(a.run()))
	})
}

func TestTheLagShowsAHungOwnerBeyondEmptyReads(t *testing.T) {
	scenario(t, 3, goKCL, func(t *testing.T, a *account) {
		a.lease(0, "well", a.record(0), live)
		a.lease(1, "hung", a.record(1), live)
		a.lease(2, "idle", "", live)
		pass(time.Hour)
		a.record(1)
		arrived := time.Now()
		pass(20 * time.Minute)
		assert.Equal(t, survey.Well, a.run().Verdict)

		a.Lag = true
		report := a.run()
		assert.Equal(t, survey.InTrouble, report.Verdict)
		assert.Equal(t, []string{"1 reading hung: behind", "0 reading well", "2 reading idle"}, rows(report))
		assert.InDelta(t, 20*60, *report.Rows[0].LagSeconds, 10)
		assert.WithinDuration(t, arrived.Add(24*time.Hour), report.Rows[0].ExpiresAt, time.Second)
		assert.Zero(t, *report.Rows[1].LagSeconds)
		assert.Zero(t, report.Rows[1].ExpiresAt)

		a.MaxLag = time.Hour
		assert.Equal(t, survey.Well, a.run().Verdict)
	})
}

func TestRecordsBeforeAnyCheckpointMayNotBeOwed(t *testing.T) {
	scenario(t, 1, goKCL, func(t *testing.T, a *account) {
		a.record(0)
		pass(time.Hour)
		a.lease(0, "a", "", live)
		a.Lag = true
		report := a.run()
		assert.Equal(t, survey.CannotTell, report.Verdict)
		assert.Equal(t, []string{"0 reading a: no checkpoint"}, rows(report))
	})
}

func TestACheckpointThatHasPassedTheRetention(t *testing.T) {
	scenario(t, 2, goKCL, func(t *testing.T, a *account) {
		a.lease(0, "hung", a.record(0), live)
		a.lease(1, "idle", a.record(1), live)
		a.lease(7, "", "5", live)
		pass(time.Hour)
		a.record(0)
		pass(23*time.Hour + 59*time.Minute)
		a.Lag = true

		report := a.run()
		assert.Equal(t, []string{"0 reading hung: behind; past retention", "1 reading idle: past retention; not checked"}, rows(report))
		assert.Nil(t, report.Rows[1].LagSeconds, "the walk has not ended, so records may follow")
		assert.Contains(t, fmt.Sprint(report.Findings), "the time limit has passed")
		assert.Equal(t, []string{id(7)}, report.Findings[2].Shards)
	})
}

func TestADenialThatLeavesAQuestionOpenComesWithItsRemedy(t *testing.T) {
	for _, operation := range []string{"GetShardIterator", "GetRecords", "DescribeStreamSummary"} {
		t.Run(operation, func(t *testing.T) {
			scenario(t, 2, goKCL, func(t *testing.T, a *account) {
				a.lease(0, "a", a.record(0), live)
				a.lease(1, "a", a.record(1), live)
				a.Lag = true
				a.Deny(guardtest.Rule{Operations: []string{operation}})

				report := a.run()
				assert.Equal(t, survey.CannotTell, report.Verdict)
				assert.Len(t, report.Rows, 2)
				require.Len(t, report.Findings, 1)
				assert.Regexp(t, "Grant kinesis:"+operation+".*policy -for status", fmt.Sprint(report.Findings))
			})
		})
	}
}

func TestThrottlingIsWaitedOut(t *testing.T) {
	scenario(t, 1, goKCL, func(t *testing.T, a *account) {
		a.lease(0, "a", a.record(0), live)
		time.AfterFunc(40*time.Second, a.Deny(guardtest.Rule{Code: guardtest.Throttled}))
		assert.Equal(t, survey.Well, a.run().Verdict)

		a.Deny(guardtest.Rule{Code: guardtest.Throttled})
		_, err := a.try()
		assert.Error(t, err)
	})
}

func TestManyPages(t *testing.T) {
	scenario(t, 1100, goKCL, func(t *testing.T, a *account) {
		for shard := range 1099 {
			a.lease(shard, "a", "", live)
		}
		a.Stream = "arn:aws:kinesis:us-east-1:111122223333:stream/orders"
		report := a.run()
		assert.Len(t, report.Rows, 1100)
		assert.Equal(t, []string{"1099 unread: no lease", "0 reading a"}, rows(report)[:2])
	})
}

func TestARecordThatHasWaitedAsLongAsTheAlertsAllowIsMentioned(t *testing.T) {
	scenario(t, 1, goKCL, func(t *testing.T, a *account) {
		a.lease(0, "a", a.record(0), live)
		a.record(0)
		a.Lag = true
		pass(5 * time.Minute)
		assert.Empty(t, a.run().Findings)

		pass(2 * time.Minute)
		report := a.run()
		assert.Equal(t, []string{"0 reading a: may stand still"}, rows(report))
		assert.True(t, report.MayStandStill)
		assert.Equal(t, survey.Well, report.Verdict, "it is within -max-lag")
	})
}

func BenchmarkTenThousandShards(b *testing.B) {
	const shards = 10_000
	a := newAccount(b, shards, goKCL...)
	for shard := range shards {
		a.lease(shard, fmt.Sprint("pod-", shard%50), a.record(shard), live)
		a.record(shard)
	}
	for _, lag := range []bool{false, true} {
		b.Run(fmt.Sprint("lag=", lag), func(b *testing.B) {
			a.Lag = lag
			for b.Loop() {
				require.Equal(b, survey.Well, a.run().Verdict)
			}
		})
	}
}
