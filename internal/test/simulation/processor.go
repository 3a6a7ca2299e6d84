package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/kclguard/kclguard/internal/test/kclmodel"
	"github.com/kclguard/kclguard/internal/test/loopmodel"
)

const (
	// checkpointTimer is the interval of OnATimer.
	checkpointTimer = 2 * time.Minute
	// outlastingTry is longer than an iterator lasts.
	outlastingTry   = 6 * time.Minute
	checkpointRetry = 5 * time.Second
)

var errBadRecord = errors.New("the database refuses the record")

func indexOf(r types.Record) int {
	n, _ := strconv.Atoi(string(r.Data))
	return n
}

// handle is the record processor of every worker. A loop gives it one record at a time.
func (k *worker) handle(b kclmodel.Batch) (err error) {
	if !k.Traced {
		return k.handleBatch(b)
	}
	pprof.Do(context.Background(), pprof.Labels("span", "1"), func(context.Context) { err = k.handleBatch(b) })
	return err
}

func (k *worker) handleBatch(b kclmodel.Batch) error {
	if err := k.life.Err(); err != nil {
		return err
	}
	var s *shard
	k.locked(func() { s = k.receive(b) })
	defer k.locked(func() { k.putDown(s, b) })

	if len(b.Records) == 0 && !b.Last && k.endsReader(s) {
		return loopmodel.ErrEndReader
	}
	for i, r := range b.Records {
		if err := k.work(s, indexOf(r), i == 0); err != nil {
			return err
		}
		if k.checkpointIsDue(s, i == len(b.Records)-1) {
			k.checkpoint(b, *r.SequenceNumber)
		}
	}
	if b.Last && k.Consumer != Loop && k.Bug != NoShardEnd {
		k.checkpoint(b, kclmodel.ShardEnd)
	}
	return nil
}

// checkpoint saves one, or has the writer do that. The KCL waits for the mark of a shard's end.
func (k *worker) checkpoint(b kclmodel.Batch, at string) {
	switch {
	case !k.WriterSaves:
		k.save(b, at)
	case at == kclmodel.ShardEnd:
		k.flush()
		k.save(b, at)
	default:
		k.enqueue(queued{save: func() { k.save(b, at) }})
	}
}

func (k *worker) save(b kclmodel.Batch, at string) {
	k.locked(func() { k.noteCheckpoint(k.shard(b.Shard), at) })
	err := b.Checkpoint(at)
	for err != nil && k.RetriesCheckpoints && sleep(k.life, checkpointRetry) {
		err = b.Checkpoint(at)
	}
}

// receive notes a batch's arrival.
func (k *worker) receive(b kclmodel.Batch) *shard {
	s, now := k.shard(b.Shard), k.now()
	k.judgeBatch(s, b)

	k.batches++
	k.lastBatch = now
	k.reading(s).doubled = k.reading(s).batches > 0
	if !k.reading(s).doubled {
		k.reading(s).busySince = now
	}
	k.reading(s).batches++
	k.reading(s).lastBack = now
	k.noteAcquaintance(s, b)
	for _, p := range k.processes() {
		p.met(s).stoppedAsStuck = false
	}

	if k.since(s.lastBatch) > threshold {
		s.resumed = now
	}
	s.firstRead = min(s.firstRead, now)
	s.lastBatch = now
	s.reader = k.process
	s.move(now)
	switch {
	case b.Last:
		s.end(now)
	case len(b.Records) == 0:
		s.caughtUpAt = now
	default:
		first := indexOf(b.Records[0])
		s.reached = max(s.reached, first+len(b.Records))
		for n := range len(b.Records) {
			s.records[first+n].holder = k.process
		}
		k.gotRecords = now
		k.met(s).sinceSave.add(len(b.Records), now)
		k.reading(s).askedForLatest = false
		k.reading(s).unsavedSince = min(k.reading(s).unsavedSince, now)
		k.result.Fingerprint += hash(fmt.Append(nil, now.Round(time.Millisecond), k.name, s.id, first))
	}
	return s
}

func (k *worker) noteAcquaintance(s *shard, b kclmodel.Batch) {
	met, now := k.met(s), k.now()
	late := len(b.Records) > 0 && k.since(s.records[indexOf(b.Records[0])].put) > maxLag
	if !late || k.since(met.lastRead) > time.Hour {
		met.behindSince = never
	}
	if late {
		met.behindSince = min(met.behindSince, now)
	}
	met.readWhileDue = met.readWhileDue || len(b.Records) > 0 || !s.closed()
	met.firstRead = min(met.firstRead, now)
	met.lastRead = now
	if len(b.Records) > 0 {
		met.lastFirsts = [3]int{indexOf(b.Records[0]), met.lastFirsts[0], met.lastFirsts[1]}
	}
	met.peerOpened = false
}

func (k *worker) putDown(s *shard, b kclmodel.Batch) {
	k.batches--
	k.reading(s).batches--
	k.slowestBatch = max(k.slowestBatch, k.since(k.reading(s).busySince))
	k.lastBatch = k.now()
	if len(b.Records) > 0 {
		k.lastRecord = k.now()
	}
}

// work deals with one record.
func (k *worker) work(s *shard, n int, firstOfBatch bool) error {
	k.mu.Lock()
	s.position = n
	k.reading(s).record = n
	takes, err := k.showBug(s, n)
	takes += s.records[n].takes
	k.mu.Unlock()

	takes += k.PerRecord
	if firstOfBatch {
		takes += k.batchTime(n)
	}
	if !sleep(k.life, takes) {
		return k.life.Err()
	}
	if err != nil {
		k.locked(func() { s.records[n].holder = nil })
		return err
	}
	if !k.store(s, n) {
		return k.life.Err()
	}

	k.locked(func() {
		if k.writerHangs {
			s.block(n)
			return
		}
		s.finish(n, k.now())
		k.met(s).newest = max(k.met(s).newest, n)
	})
	return nil
}

// batchTime returns how long the batch that begins with a record takes, whoever has it.
func (w *world) batchTime(first int) time.Duration {
	random := rand.New(rand.NewPCG(w.Seed, uint64(first)))
	switch {
	case w.EveryBatch:
		return w.Batch
	case w.Batch > 0 && random.IntN(2) == 0:
		return time.Duration(random.Int64N(int64(w.Batch)))
	default:
		return 0
	}
}

// endsReader reports whether the Bug ends the shard's reader, which it does once, after an empty read.
func (w *world) endsReader(s *shard) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.Bug != ReaderEnds || s != w.shards[0] || w.now() < w.BugAt || w.badRecord != noRecord {
		return false
	}
	w.badRecord = s.position
	w.note("the reader of " + s.id + " ends")
	return true
}

// showBug returns how much longer the Bug makes a record take, and how that then ends.
func (k *worker) showBug(s *shard, n int) (time.Duration, error) {
	if s != k.shards[0] || k.now() < k.BugAt {
		return 0, nil
	}
	switch k.Bug {
	case "", NoShardEnd, ReaderEnds, WriterHangs:
		return 0, nil
	case Drops:
		s.block(n)
		return 0, errBadRecord
	case TooSlow:
		return k.slowRecord(), nil
	case HangsAtTheEnd:
		if !s.closed() || n < len(s.records)-1 {
			return 0, nil
		}
	default:
	}

	firstTime := k.badRecord == noRecord
	if firstTime {
		k.badRecord = n
	}
	always := k.Bug == HangsAlways || k.Bug == FailsAlways || k.Bug == Outlasts
	if !firstTime && (!always || n != k.badRecord) {
		return 0, nil
	}
	s.blockedBy = n
	k.note(fmt.Sprintf("%s meets the bug at record %d of %s", k.name, n, s.id))
	if k.Bug == FailsAlways {
		return 3 * time.Minute, errBadRecord
	}
	if k.Bug == Outlasts {
		k.met(s).tries++
		return outlastingTry, errBadRecord
	}
	k.hangs = true
	return k.Length, nil
}

func (k *worker) checkpointIsDue(s *shard, lastOfBatch bool) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	r := k.reading(s)
	switch {
	case k.Consumer == Loop || k.Checkpoints == Never:
		return false
	case k.Checkpoints == EachBatch:
		return lastOfBatch
	case k.since(r.lastSave) < checkpointTimer:
		return false
	default:
		r.lastSave = k.now()
		return true
	}
}
