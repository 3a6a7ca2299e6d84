// Package goroutines tells whether the goroutine that has read a shard is still there, and where it waits.
//
// A dump of all stacks would show that, but stops a large program for a long time. The goroutine
// profile does not, but names no goroutine. So a reader gets a pprof label, which the profile shows.
package goroutines

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
)

// ID names a goroutine. Zero is none.
type ID uint64

const labelKey = "kclguard_reader"

// Current returns the calling goroutine. It takes some microseconds.
func Current() ID {
	header := make([]byte, 32) // "goroutine 18 [running]:"
	header = header[:runtime.Stack(header, false)]
	id, _ := strconv.ParseUint(string(bytes.Fields(header)[1]), 10, 64)
	return ID(id)
}

// Mark gives the calling goroutine the labels of ctx, and one by which [Marked] finds it.
//
// The goroutines that it starts inherit the label, and some outlive it, such as those of an HTTP
// connection. So the label also names the function with which this one began.
func Mark(ctx context.Context) ID {
	stack := make([]uintptr, 256)
	stack = stack[:runtime.Callers(0, stack)]
	id := Current()
	label := fmt.Sprintf("%d/%x", id, startOf(stack))
	pprof.SetGoroutineLabels(pprof.WithLabels(ctx, pprof.Labels(labelKey, label)))
	return id
}

// startOf returns the function with which a stack began, or zero if the stack is cut short.
func startOf(stack []uintptr) uintptr {
	n := len(stack)
	if n < 2 || runtime.FuncForPC(stack[n-1]).Name() != "runtime.goexit" {
		return 0
	}
	return runtime.FuncForPC(stack[n-2] - 1).Entry()
}

// mark matches what Mark has put among an entry's labels.
var mark = regexp.MustCompile(`"` + labelKey + `":"(\d+)/(\w+)"`)

// Marked returns where each marked goroutine is, unless it has ended. It misses one whose labels the
// application has replaced since.
func Marked() map[ID]*Stack {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes all

	found := map[ID]*Stack{}
	known := map[string]*Stack{} // most readers wait in the same few places
	for addresses, labels := range labelled(profile.String()) {
		label := mark.FindStringSubmatch(labels)
		if label == nil {
			continue
		}
		if known[addresses] == nil {
			known[addresses] = newStack(parseStack(addresses))
		}
		stack := known[addresses]
		id, _ := strconv.ParseUint(label[1], 10, 64)
		start, _ := strconv.ParseUint(label[2], 16, 64)
		mayBeIt := stack.start == 0 && found[ID(id)] == nil
		if stack.start == uintptr(start) || mayBeIt {
			found[ID(id)] = stack
		}
	}
	return found
}

// labelled yields the entries of a profile that have labels. Each begins like this:
//
//	1 @ 0x47a1ce 0x4128e5 0x482a01
//	# labels: {"tenant":"blue"}
func labelled(profile string) iter.Seq2[string, string] {
	return func(yield func(addresses, labels string) bool) {
		previous := ""
		for line := range strings.Lines(profile) {
			if labels, found := strings.CutPrefix(line, "# labels: "); found {
				_, addresses, _ := strings.Cut(previous, " @ ")
				if !yield(addresses, labels) {
					return
				}
			}
			previous = line
		}
	}
}

func parseStack(addresses string) (stack []uintptr) {
	for address := range strings.FieldsSeq(addresses) {
		pc, _ := strconv.ParseUint(address, 0, 64)
		stack = append(stack, uintptr(pc))
	}
	return stack
}
