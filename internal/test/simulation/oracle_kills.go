package simulation

// A batch that still moves must be left to finish.

import (
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/middleware"
)

// How a guard can end a batch.
const (
	WithItsProcess Situation = "with its process"
	ByTheFence     Situation = "by the fence"
)

// judgeKill is called as the guard has a process ended: it has failed its liveness probe, or Run or
// Supervise has returned.
func (p *process) judgeKill() {
	k := p.worker
	p.blamed = true
	if !k.running || p.result.over {
		return
	}
	p.result.Kills++
	if k.batches == 0 && k.unwritten == 0 {
		return
	}
	if !k.hangs {
		p.result.NeedlessKills++
	}

	lastMove := min(k.told, p.now())
	for _, r := range k.readings {
		if r.batches > 0 {
			lastMove = max(lastMove, r.lastBack)
		}
	}
	if p.since(lastMove) < p.batchLimit()-slack {
		p.violate(KilledBatch, WithItsProcess, fmt.Sprintf("%s was told to stop, or last moved, %v ago", k.name, p.since(lastMove)))
	}
}

// judgeRefusal holds the fence to leaving the lease of a batch in hand alone.
func (k *worker) judgeRefusal(in middleware.InitializeInput, err error) {
	look, isLook := in.Parameters.(*dynamodb.GetItemInput)
	if !isLook || k.Consumer != KCL || err == nil || !strings.Contains(err.Error(), "told to stop") {
		return
	}
	s := k.shard(text(look.Key, "ShardID"))
	if r := k.reading(s); r.batches > 0 && r.ownsIt && !r.doubled {
		k.violate(KilledBatch, ByTheFence, k.name+" could not renew the lease of "+s.id)
	}
}
