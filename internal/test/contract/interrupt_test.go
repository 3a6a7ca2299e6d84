//go:build unix

package contract_test

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/contract"
)

const (
	cloudVariable = "CONTRACT_TEST_CLOUD"
	readyLine     = "provisioned"
)

// workUntilInterrupted is the process that is interrupted. It begins as the test on AWS does.
func workUntilInterrupted(t *testing.T, cloudURL string) {
	ctx, stop := contract.UntilInterrupted(t.Context())
	t.Cleanup(stop)
	cfg := awstest.Config(http.DefaultClient)
	cfg.BaseEndpoint = &cloudURL
	provision(ctx, t, cfg, someRole, "", os.Stdout)
	for ctx.Err() == nil {
		fmt.Println(readyLine)
	}
}

func TestNothingIsLeftAfterAnInterruption(t *testing.T) {
	if cloudURL := os.Getenv(cloudVariable); cloudURL != "" {
		workUntilInterrupted(t, cloudURL)
		return
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE} {
		t.Run(signal.String(), func(t *testing.T) {
			_, cfg := newCloud(t) // which checks at the end that nothing is left
			child := exec.Command(os.Args[0], "-test.run", "^TestNothingIsLeftAfterAnInterruption$")
			child.Env = []string{cloudVariable + "=" + *cfg.BaseEndpoint, "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + t.TempDir()}
			stdout, err := child.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, child.Start())
			for lines := bufio.NewScanner(stdout); lines.Text() != readyLine; {
				require.True(t, lines.Scan(), "it has ended too soon")
			}

			if signal != syscall.SIGPIPE { // that comes by itself, with the next line
				require.NoError(t, child.Process.Signal(signal))
			}
			require.NoError(t, stdout.Close())
			_ = child.Wait() // it cannot print its result
		})
	}
}
