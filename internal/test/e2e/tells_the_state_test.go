package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
)

func TestTheHandlerFollowsTheState(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		serves := func(code int, body string) {
			t.Helper()
			response := r.get()
			assert.Equal(t, code, response.Code)
			assert.Equal(t, "application/json", response.Header().Get("Content-Type"))
			assert.JSONEq(t, body, response.Body.String())
		}
		serves(http.StatusOK, `{"stream":"orders","state":"starting"}`)
		run := r.run(&worker{})
		serves(http.StatusOK, `{"stream":"orders","state":"running"}`)
		r.ReportProblem(`the "db" is slow`)
		serves(http.StatusOK, `{"stream":"orders","state":"degraded","message":"the \"db\" is slow"}`)
		r.ClearProblem()
		serves(http.StatusOK, `{"stream":"orders","state":"running"}`)
		require.NoError(t, run.stop())
		serves(http.StatusServiceUnavailable, `{"stream":"orders","state":"stopped"}`)
	})
}

func TestWithoutRunTheFirstCallIsTheStart(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		states := r.states()
		r.call("GetRecords")
		r.lockOut()
		r.Close()
		assert.Equal(t, []health.State{health.Running, health.Degraded, health.Failed}, states())
		assert.EqualValues(t, 1, r.alarms.Load())
	})
}

func TestAFailureIsTheSameInTheErrorTheLogAndTheJSON(t *testing.T) {
	const (
		principal = "arn:aws:sts::111122223333:assumed-role/consumer/pod"
		resource  = "arn:aws:kinesis:us-east-1:111122223333:stream/orders"
		policy    = "arn:aws:iam::111122223333:policy/freeze"
		message   = "User: " + principal + " is not authorized to perform: kinesis:GetRecords on resource: " + resource +
			" with an explicit deny in an identity-based policy: " + policy
	)
	scenario(t, func(t *testing.T, r *rig) {
		run := r.run(&worker{})
		r.iam.Deny(guardtest.Rule{Message: message})
		r.lockOut()

		failure := run.failure(t)
		for _, part := range []string{"stream orders", "Kinesis GetRecords", message, failure.RequestID, failure.Remedy} {
			require.ErrorContains(t, failure, part)
		}
		var api smithy.APIError
		require.ErrorAs(t, failure, &api)
		assert.Equal(t, failure.Diagnosis, r.log.find(t, "kclguard: consumer locked out").Diagnosis)

		r.ClearProblem()
		r.ReportProblem("later")
		response := r.get()
		assert.Equal(t, http.StatusServiceUnavailable, response.Code)
		var body struct {
			State, Message string
			Failure        json.RawMessage
		}
		require.NoError(t, json.Unmarshal(response.Body.Bytes(), &body))
		assert.Equal(t, []string{"failed", failure.Error()}, []string{body.State, body.Message})
		assert.JSONEq(t, fmt.Sprintf(`{
			"kind": "permission", "service": "Kinesis", "operation": "GetRecords", "target": "stream/orders",
			"code": "AccessDeniedException", "message": %q, "request_id": %q,
			"principal": %q, "action": "kinesis:GetRecords", "resource": %q,
			"policy_type": "identity-based policy", "policy_arn": %q, "explicit_deny": true,
			"remedy": %q, "role": "essential", "since": %q
		}`, message, failure.RequestID, principal, resource, policy, failure.Remedy, failure.Since.Format(time.RFC3339Nano)), string(body.Failure))
	})
}

func TestALastingErrorIsListedAndPasses(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		since := time.Now()
		r.run(&worker{})
		r.call("ListShards")
		allow := r.iam.Deny(guardtest.Rule{Code: "ResourceNotFoundException"})
		r.repeat(time.Minute, time.Minute, "Query")
		assert.Equal(t, health.Running, r.state())
		r.repeat(time.Minute, time.Hour, "Query")

		var status health.Status
		require.NoError(t, json.Unmarshal(r.get().Body.Bytes(), &status))
		assert.Equal(t, "DynamoDB Query on table/orders-app/index/by-owner keeps failing", status.Message)
		require.Len(t, status.Problems, 1)
		assert.WithinDuration(t, since, status.Problems[0].Since, 0)
		assert.Contains(t, status.Problems[0].Remedy, "UpdateTable")

		allow()
		r.call("Query")
		assert.Equal(t, health.Running, r.state())
		assert.Equal(t, 2, r.log.Count("lasting error"))
	})
}

func TestAStallAsksForARestart(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		run, allow := r.run(&worker{}), r.deny("PutItem")
		r.call("PutItem")
		allow()
		r.repeat(time.Minute, resetGap+time.Minute, "ListShards")

		assert.True(t, run.failure(t).Stalled)
		require.ErrorContains(t, run.err, "stopped retrying and needs a restart, even if the permission is back")
	})
}

func TestNoSecretAndNoLineBreakGetsOut(t *testing.T) {
	const echo = "Mismatch.\nlevel=ERROR forged\n\nThe Canonical String for this request should have been\n'x-amz-security-token:HUSH'"
	for _, code := range []string{"InvalidSignatureException", "IncompleteSignatureException"} {
		for _, failStart := range []bool{false, true} {
			subtest(t, fmt.Sprint(code, " ", failStart), func(t *testing.T, r *rig) {
				var shown string
				r.Subscribe(func(from, to health.Status) { shown += fmt.Sprintf("%+v %+v", from, to) })
				r.iam.Deny(guardtest.Rule{Code: code, Message: echo})
				w := &worker{}
				if failStart {
					w.start = func() error { return r.clients.Call(t.Context(), "DescribeTable") }
				}
				run := r.run(w)
				r.ReportProblem(r.clients.Call(t.Context(), "GetRecords").Error())
				r.repeat(time.Minute, threshold, "GetRecords")
				body := r.get().Body.String()
				err := run.stop()
				synctest.Wait()
				shown += fmt.Sprintf("%v %+v %#v", err, err, err)

				assert.NotContains(t, shown, "\n")
				shown += body + r.log.String()
				assert.NotContains(t, shown, "HUSH")
				assert.Contains(t, shown, "Mismatch.")
			})
		}
	}
}

func TestUnwatchedClientsGetOneWarning(t *testing.T) {
	misspelt := func(c *kclguard.Config) { c.LeaseTable = "misspelt" }
	for name, tc := range map[string]struct {
		calls             []string
		edit              func(*kclguard.Config)
		kinesis, dynamoDB int
		state             health.State
	}{
		"no call":                     {nil, goKCL, 1, 1, health.Degraded},
		"no call to the stream":       {[]string{"GetItem"}, goKCL, 1, 0, health.Degraded},
		"no call to the named table":  {[]string{"ListShards"}, goKCL, 0, 1, health.Degraded},
		"a misspelt table":            {[]string{"ListShards", "GetItem"}, misspelt, 0, 1, health.Degraded},
		"maybe a custom checkpointer": {[]string{"ListShards"}, customCheckpointer, 0, 1, health.Running},
		"a loop with no table":        {[]string{"ListShards"}, generic, 0, 0, health.Running},
		"a loop's named table":        {[]string{"ListShards"}, func(c *kclguard.Config) { c.Profile = detector.Generic() }, 0, 1, health.Running},
		"both are watched":            {[]string{"ListShards", "GetItem"}, goKCL, 0, 0, health.Running},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.call("ListShards", "GetItem") // the application's own, before Run
			r.run(newPoller(r.clients, tc.calls...))
			pass(resetGap - time.Second)
			assert.Empty(t, r.log.String())
			pass(time.Hour)
			assert.Equal(t, max(tc.kinesis, tc.dynamoDB), r.log.Count(`"WARN"`))
			assert.Equal(t, []int{tc.kinesis, tc.dynamoDB}, []int{r.log.Count("WithKinesis"), r.log.Count("WithDynamoDB")})
			assert.Equal(t, tc.state, r.state())
		}, tc.edit, patient)
	}
}

func TestAProblemShowsTheCodeThatItHasNow(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		for code, remedy := range map[string]string{guardtest.MissingPermission: "Grant", guardtest.RejectedCredentials: "Correct the credentials"} {
			allow := r.iam.Deny(guardtest.Rule{Code: code})
			r.call("Scan")
			allow()
			assert.Equal(t, code, r.Status().Problems[0].Code)
			assert.Contains(t, r.Status().Problems[0].Remedy, remedy)
		}
		assert.Equal(t, 1, r.log.Count("denial began"))
	})
}

func TestSubscribersGetEachChangeInOrderAndNothingElse(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var got []string
		last := r.Status()
		r.Subscribe(func(from, to health.Status) {
			assert.Equal(t, []string{string(last.State), last.Message}, []string{string(from.State), from.Message})
			got, last = append(got, fmt.Sprintf("%s %.45s", to.State, to.Message)), to
		})
		r.call("GetRecords", "GetRecords")
		r.ClearProblem()
		r.ReportProblem("first")
		r.ReportProblem("second")
		allow := r.deny()
		r.call("Scan", "Scan")
		allow()
		r.call("Scan")
		r.ClearProblem()
		r.ReportProblem("")
		r.lockOut()
		r.ClearProblem()
		r.Close()
		synctest.Wait()

		assert.Equal(t, []string{
			"running ", "degraded first", "degraded first; DynamoDB Scan on table/orders-app is d", "degraded first", "running ",
			"degraded the application reported a problem", "degraded the application reported a problem; Kinesis G",
			"failed kclguard: the consumer of stream orders is lo",
		}, got)
	})
}
