package simulation

// A record counts once it is written. The database may be away, and a queue may lie before it.

import "time"

// writeTime is what the writer behind a queue takes for a record.
const writeTime = time.Second / 2

// queued is a record on its way to the writer.
type queued struct {
	shard *shard
	n     int
}

// store writes a record, or puts it in the queue. It reports false if the process has died first.
func (k *worker) store(s *shard, n int) bool {
	if k.Queue == 0 {
		return k.write(s, n)
	}
	k.locked(func() { k.unwritten++ })
	select {
	case k.queue <- queued{s, n}:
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
			if sleep(k.life, writeTime) && k.write(next.shard, next.n) {
				k.locked(func() { k.unwritten-- })
			}
		case <-k.life.Done():
			return
		}
	}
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
