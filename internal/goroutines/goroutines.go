// Package goroutines tells whether the goroutine that has read a shard is still there, and where it waits.
//
// It knows a goroutine by its ID, which only a dump of all stacks shows. The goroutine profile would be
// cheaper, but it needs a label, and tracers replace those.
package goroutines

import (
	"bytes"
	"runtime"
	"strconv"
	"strings"
)

// ID names a goroutine. Zero is none.
type ID uint64

// Current returns the calling goroutine. It takes some microseconds.
func Current() ID {
	header := make([]byte, 32)
	return idOf(header[:runtime.Stack(header, false)])
}

// idOf reads the beginning of a stack, such as "goroutine 18 [running]:".
func idOf(stack []byte) ID {
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(stack, []byte("goroutine ")), []byte(" "))
	id, _ := strconv.ParseUint(string(digits), 10, 64)
	return ID(id)
}

// Find returns where each of the goroutines is, unless it has ended. It stops the program for a
// time that grows with the number of all its goroutines.
func Find(ids []ID) map[ID]*Stack {
	wanted := map[ID]bool{}
	for _, id := range ids {
		wanted[id] = true
	}
	found := map[ID]*Stack{}
	for stack := range bytes.SplitSeq(dump(), []byte("\n\n")) {
		if id := idOf(stack); wanted[id] {
			found[id] = newStack(parseCalls(string(stack)))
		}
	}
	return found
}

// usualStack is more than the text of most stacks, so that one dump is usually enough.
const usualStack = 4 << 10

func dump() []byte {
	for size := usualStack * runtime.NumGoroutine(); ; size *= 2 {
		text := make([]byte, size)
		if n := runtime.Stack(text, true); n < size {
			return text[:n]
		}
	}
}

// parseCalls leaves out the runtime's own calls, and all arguments. Each call takes two lines:
//
//	main.save({0xc000012345, 0x3})
//		/app/main.go:38 +0x1d
func parseCalls(stack string) (calls []call) {
	function := ""
	for line := range strings.Lines(stack) {
		place, isPlace := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "\t")
		switch {
		case strings.HasPrefix(line, "created by "):
			return calls
		case !isPlace:
			function = line[:max(strings.LastIndexByte(line, '('), 0)]
		case !strings.HasPrefix(function, "runtime.") && !strings.HasPrefix(function, "internal/"):
			place, _, _ = strings.Cut(place, " +0x")
			calls = append(calls, call{function: function, place: place})
		}
	}
	return calls
}
