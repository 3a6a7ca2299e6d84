package e2e

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

const day = 24 * time.Hour

// knownRetention is for tests that count other probes.
func knownRetention(c *kclguard.Config) { c.Retention = day }

// weekLongStream has the rig's stream keep records for a week, and makes those that it hands out older by age.
type weekLongStream struct {
	next  aws.HTTPClient
	age   time.Duration
	asked atomic.Int32
}

var arrival = regexp.MustCompile(`("ApproximateArrivalTimestamp":)(\d+)`)

func (s *weekLongStream) Do(req *http.Request) (*http.Response, error) {
	service, operation := wire.Operation(req)
	if operation == "DescribeStreamSummary" {
		s.asked.Add(1)
	}
	resp, err := s.next.Do(req)
	if err != nil || resp.StatusCode != http.StatusOK || service != "Kinesis" {
		return resp, err
	}
	body := strings.Replace(awstest.Peek(resp), `"RetentionPeriodHours":24`, `"RetentionPeriodHours":168`, 1)
	body = arrival.ReplaceAllStringFunc(body, func(field string) string {
		parts := arrival.FindStringSubmatch(field)
		seconds, _ := strconv.Atoi(parts[2])
		return parts[1] + strconv.Itoa(seconds-int(s.age.Seconds()))
	})
	return awstest.OK(req, body), nil
}

// onWeekLongStream returns a worker whose own client alone can reach the stream.
func (r *rig) onWeekLongStream(age time.Duration) (*awstest.KCL, *weekLongStream) {
	k := r.onBackend(1)
	stream := &weekLongStream{next: r.iam, age: age}
	k.Kinesis = kinesis.NewFromConfig(r.Wrap(r.aws), func(o *kinesis.Options) { o.HTTPClient = stream })
	return k, stream
}

func TestWhenTheRecordsOfAHungShardExpire(t *testing.T) {
	for name, tc := range map[string]struct {
		age, setting time.Duration
		mayNotAsk    bool
		noProbes     bool
		asked        int32
		retention    time.Duration
	}{
		"AWS says":                          {asked: 1, retention: 7 * day},
		"AWS says, in a backlog":            {age: 3 * day, asked: 1, retention: 7 * day},
		"the user says":                     {setting: 2 * day, retention: 2 * day},
		"the role may not ask":              {mayNotAsk: true, asked: 1, retention: day},
		"probes are off":                    {noProbes: true, retention: day},
		"a read disproves the least":        {age: 3 * day, mayNotAsk: true, asked: 1},
		"a read disproves what is set":      {age: 3 * day, setting: 2 * day},
		"a read at the horizon is no proof": {age: day + time.Minute, noProbes: true, retention: day},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k, stream := r.onWeekLongStream(tc.age)
			if tc.mayNotAsk {
				r.deny("DescribeStreamSummary")
			}
			r.backend.Put(awstest.Stream, "a")
			arrived := time.Now().Add(-tc.age)
			k.List()
			k.Take(0)
			k.Seek(0)
			require.NoError(t, k.Read(0))
			pass(time.Hour)

			var want time.Time
			if tc.retention != 0 {
				want = arrived.Add(tc.retention)
			}
			assert.WithinDuration(t, want, r.symptom(health.Hung).ExpiresAt, time.Second)
			assert.WithinDuration(t, want, r.log.find(t, "kclguard: shard hung").ExpiresAt, time.Second)
			assert.Equal(t, tc.retention, r.Stats().Retention)
			assert.Equal(t, tc.asked, stream.asked.Load())
			assert.Len(t, r.Status().Problems, 1)
			assert.Empty(t, r.Stats().Denials)
		}, onlyTheStream, func(c *kclguard.Config) {
			c.Retention = tc.setting
			c.DisableProbes = tc.noProbes
		})
	}
}

func TestTheRetentionIsNotAskedForUntilItMattersAndCanBeAnswered(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, stream := r.onWeekLongStream(0)
		r.run(kclguard.Func(func(ctx context.Context) error { <-ctx.Done(); return nil }))
		k.Open(0) // and it never lists the shards
		every(10*time.Second, time.Hour, func() { require.NoError(t, k.Read(0)) })
		left := time.Now()

		allow := r.iam.Deny(guardtest.Rule{Code: guardtest.RejectedCredentials})
		require.Error(t, k.Read(0))
		pass(10 * time.Minute)
		assert.Zero(t, stream.asked.Load())
		assert.WithinDuration(t, left.Add(day), r.Status().Failure.ExpiresAt, time.Second)

		r.deny("GetRecords")
		allow()
		pass(10 * time.Minute)
		assert.EqualValues(t, 1, stream.asked.Load())
		assert.WithinDuration(t, left.Add(7*day), r.Status().Failure.ExpiresAt, time.Second)
	}, onlyTheStream)
}
