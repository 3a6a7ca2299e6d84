package e2e

// From outside, a processor that hangs looks like one that waits for something of its own.

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

func (r *rig) isAlive() bool { return serve(kclguard.Liveness(r.Guard)).Code == 200 }

func TestAProcessorThatWaitsIsReportedAndNotStopped(t *testing.T) {
	const wait = 20 * time.Minute
	for name, firstBatch := range map[string]func(*rig, kclmodel.Batch){
		"for its database": func(*rig, kclmodel.Batch) { <-time.After(wait) },
		"for a checkpoint that is throttled": func(r *rig, b kclmodel.Batch) {
			time.AfterFunc(wait, r.iam.Deny(guardtest.Rule{Operations: []string{"PutItem"}, Code: guardtest.Throttled}))
			for b.Checkpoint(*b.Records[0].SequenceNumber) != nil {
				<-time.After(5 * time.Second)
			}
		},
		"for a checkpoint that gets no answer": func(r *rig, b kclmodel.Batch) {
			time.AfterFunc(wait, r.iam.Deny(guardtest.Rule{Operations: []string{"PutItem"}, Hang: true}))
			b.Save()
		},
	} {
		for kind, cfg := range bothKinds {
			subtest(t, name+", "+kind, func(t *testing.T, r *rig) {
				r.onBackend(1)
				first := true
				cfg.FromStart = true
				cfg.Process = func(b kclmodel.Batch) {
					if first && len(b.Records) > 0 {
						first = false
						firstBatch(r, b)
					}
				}
				a := r.superviseModel(cfg)
				pass(2 * time.Minute)
				a.produce(wait - time.Minute)
				assert.Equal(t, health.Degraded, r.state())
				assert.True(t, r.isAlive())

				a.produce(5 * time.Minute)
				assert.EqualValues(t, 1, a.built.Load())
				assert.Empty(t, a.undelivered())
			}, shortBatches)
		}
	}
}

func TestALoopWithABatchInHandHasNotFallenSilent(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "bad")
		built := r.superviseLoop(func(ctx context.Context, cfg aws.Config) error {
			c, err := openCursor(ctx, kinesis.NewFromConfig(cfg), 0, fromStart)
			if err != nil {
				return err
			}
			return c.drain(ctx, hangingOnBad)
		})
		pass(time.Minute)
		allow := r.deny("ListShards")
		r.listShards()
		allow()

		pass(time.Hour)
		assert.EqualValues(t, 1, built.Load())
		assert.Contains(t, r.symptom(health.Hung).Stack, "hangingOnBad")
	}, generic, shortBatches)
}
