// Package worker stands in for vmware-go-kcl-v2/clientlibrary/worker.
package worker

import (
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/checkpoint"
	"github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/kclconfig"
)

type ProcessorFactory struct{}

type Worker interface {
	WithKinesis(*kinesis.Client) Worker
	WithCheckpointer(checkpoint.Checkpointer) Worker
	Start() error
	Shutdown()
}

var NewWorker func(ProcessorFactory, *kclconfig.Config) Worker
