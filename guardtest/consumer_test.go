package guardtest_test

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

// consume stands for a user's guarded consumer.
func consume(ctx context.Context, awsCfg aws.Config) error {
	guard, err := kclguard.New(kclguard.Config{Stream: "orders", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer guard.Close()
	return guard.Run(ctx, kclmodel.New(guard.Wrap(awsCfg), kclmodel.Config{Stream: "orders", LeaseTable: "orders-app", WorkerID: "me", Process: kclmodel.Batch.Save}))
}

func TestLockOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := guardtest.NewBackend()
		backend.AddStream("orders", 2)
		backend.Put("orders", "first", "second")
		time.AfterFunc(5*time.Minute, func() { backend.Deny(guardtest.Rule{Operations: []string{"GetRecords"}}) })

		err := consume(t.Context(), backend.Config()) // your guarded consumer, under Run
		require.ErrorContains(t, err, "Grant kinesis:GetRecords")
	})
}

func TestTheManualShowsThatTest(t *testing.T) {
	manual, err := os.ReadFile("../docs/testing.md")
	require.NoError(t, err)
	source, err := os.ReadFile("consumer_test.go")
	require.NoError(t, err)
	_, snippet, found := strings.Cut(string(manual), "```go\n")
	snippet, _, _ = strings.Cut(snippet, "```")
	require.True(t, found)
	assert.Contains(t, string(source), snippet)
}
