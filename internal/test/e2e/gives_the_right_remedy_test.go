package e2e

// A remedy must be for what is wrong now, and not for what usually is, or once was.

import (
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

func TestAnExpiredTokenNamesTheFileThatItCameFrom(t *testing.T) {
	from := func(key, source string) aws.CredentialsProvider {
		return credentials.StaticCredentialsProvider{Value: aws.Credentials{AccessKeyID: key, SecretAccessKey: "fake", SessionToken: "secret", Source: source}}
	}
	file, environment := from("a", "SharedConfigCredentials: /run/aws/credentials"), from("b", "EnvConfigCredentials")
	for name, tc := range map[string]struct {
		config, client aws.CredentialsProvider
		says           string
	}{
		"a file":                         {file, file, "from the file /run/aws/credentials, and the SDK does not read that file again"},
		"the environment":                {environment, environment, "Use a credentials provider that refreshes it"},
		"a client with a key of its own": {file, environment, "Use a credentials provider that refreshes it"},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.aws.Credentials = tc.config
			r.clients.Kinesis = kinesis.NewFromConfig(r.Wrap(r.aws), func(o *kinesis.Options) { o.Credentials = tc.client })
			r.iam.Deny(guardtest.Rule{Code: "ExpiredTokenException"})
			r.repeat(time.Minute, 3*time.Minute, "GetRecords")

			assert.Contains(t, r.Status().Problems[0].Remedy, tc.says)
			assert.NotContains(t, r.get().Body.String()+r.log.String(), "secret")
		})
	}
}

func TestAnOutageThatIsOverIsNotBlamed(t *testing.T) {
	const blame = "on AWS's side"
	outage := guardtest.Rule{Operations: []string{"GetRecords"}, Status: http.StatusServiceUnavailable}

	subtest(t, "for a loop that has fallen silent", func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		r.run(&worker{})
		k.List()
		k.Seek(0)
		allow := r.iam.Deny(outage)
		require.Error(t, k.Read(0))
		allow()
		pass(3 * time.Hour)
		assert.Contains(t, r.symptom(health.Unread).Message, "since GetRecords failed")
		assert.NotContains(t, r.get().Body.String(), blame)
	}, generic)

	subtest(t, "for a loop that hangs in a batch", func(t *testing.T, r *rig) {
		k := r.onBackend(2)
		r.supervise(kclguard.SuperviseConfig{}, idle)
		k.Seek(0)
		k.Seek(1)
		r.backend.PutTo("orders", awstest.ShardID(1), "a")
		require.NoError(t, k.Read(1))
		allow := r.iam.Deny(outage)
		go every(time.Minute, 3*time.Minute, func() { _ = k.Read(0) })
		<-time.After(3*time.Minute + time.Second)
		assert.Contains(t, r.get().Body.String(), blame)
		allow()
		pass(3 * time.Hour)
		assert.NotContains(t, r.get().Body.String(), blame)
	}, generic)

	subtest(t, "for a shard that the KCL has not taken again", func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		k.List()
		allow := r.iam.Deny(outage)
		every(time.Minute, 15*time.Minute, func() {
			k.Open(0)
			k.Release(0)
		})
		assert.Contains(t, r.symptom(health.Unread).Remedy, blame)

		allow()
		every(time.Minute, time.Hour, func() { k.Look(0) })
		assert.Contains(t, r.symptom(health.Unread).Remedy, "has not failed lately")
		assert.NotContains(t, r.get().Body.String(), blame)
	})
}
