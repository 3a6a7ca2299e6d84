package simulation

// A record counts once it is written. The database may be away, and a queue may lie before it.

import "time"

// writeTime is what the writer behind a queue takes for a record.
const writeTime = time.Second / 2

// queued is a record on its way to the writer, or else a checkpoint for it to save.
type queued struct {
	shard *shard
	n     int
	save  func()
}

// store writes a record, or puts it in the queue. It reports false if the process has died first.
func (k *worker) store(s *shard, n int) bool {
	if k.Queue == 0 {
		return k.write(s, n)
	}
	return k.enqueue(queued{shard: s, n: n})
}

func (k *worker) enqueue(next queued) bool {
	k.locked(func() { k.unwritten++ })
	select {
	case k.queue <- next:
		return true
	case <-k.life.Done():
		return false
	}
}

// write waits for the database.
func (k *worker) write(s *shard, n int) bool {
	var wait time.Duration
	if k.Outage.holdsAt(k.now()) {
		wait = k.Outage.end() - k.now() + k.draw(tieBreak, k.id()+hash([]byte(s.id)))
	}
	if !sleep(k.life, wait) {
		return false
	}
	k.locked(func() { s.records[n].written++ })
	return true
}

// runWriter empties the queue for as long as the process lives.
func (k *worker) runWriter() {
	for {
		select {
		case next := <-k.queue:
			if k.dequeue(next) {
				k.locked(func() { k.unwritten-- })
			}
		case <-k.life.Done():
			return
		}
	}
}

// dequeue reports false if the process has died first.
func (k *worker) dequeue(next queued) bool {
	if next.save != nil {
		next.save()
		return true
	}
	takes := writeTime
	k.locked(func() {
		if k.Bug == WriterHangs && k.now() >= k.BugAt && k.badRecord == noRecord {
			k.note("the writer of " + k.name + " hangs")
			k.badRecord = next.n
			k.hangs = true
			k.writerHangs = true
			next.shard.block(next.n)
			takes = k.Length
		}
	})
	return sleep(k.life, takes) && k.write(next.shard, next.n)
}

// flush waits until the queue is empty.
func (k *worker) flush() {
	for k.hasUnwritten() && sleep(k.life, writeTime) {
		continue
	}
}

func (k *worker) hasUnwritten() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.unwritten > 0
}
