package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

const (
	redrawInterval = 100 * time.Millisecond
	clearLine      = "\r\x1b[K"
)

// progressLine shows what is under way on one line of a terminal. It is safe for concurrent use.
type progressLine struct {
	mu      sync.Mutex
	out     io.Writer
	step    string
	drawnAt time.Time
}

// newProgressLine shows nothing unless out is a terminal.
func newProgressLine(out io.Writer) *progressLine {
	if file, isFile := out.(*os.File); isFile {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return &progressLine{out: out}
		}
	}
	return &progressLine{out: io.Discard}
}

// show leaves out counts that come faster than anybody reads.
func (p *progressLine) show(step, count string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if step == p.step && time.Since(p.drawnAt) < redrawInterval {
		return
	}
	p.step = step
	p.drawnAt = time.Now()
	_, _ = fmt.Fprint(p.out, clearLine, step, "... ", count)
}

func (p *progressLine) clear() { _, _ = io.WriteString(p.out, clearLine) }
