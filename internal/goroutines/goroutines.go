// Package goroutines tells whether the goroutine that has read a shard is still there.
//
// A dump of all stacks would show that, but stops a large program for a long time. The goroutine
// profile does not, but names no goroutine. So a reader gets a pprof label, which the profile shows.
package goroutines

import (
	"bytes"
	"context"
	"fmt"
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

// markedStack matches the first two lines of an entry of the profile: its stack, and its labels.
var markedStack = regexp.MustCompile(`(?m)^\d+ @ (.*)\n# labels: .*"` + labelKey + `":"(\d+)/(\w+)"`)

// Marked returns the marked goroutines that have not ended. It misses one whose labels the
// application has replaced since.
func Marked() map[ID]bool {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes all

	found := map[ID]bool{}
	for _, entry := range markedStack.FindAllStringSubmatch(profile.String(), -1) {
		id, _ := strconv.ParseUint(entry[2], 10, 64)
		want, _ := strconv.ParseUint(entry[3], 16, 64)
		start := startOf(parseStack(entry[1]))
		if start == uintptr(want) || start == 0 {
			found[ID(id)] = true
		}
	}
	return found
}

func parseStack(addresses string) (stack []uintptr) {
	for address := range strings.FieldsSeq(addresses) {
		pc, _ := strconv.ParseUint(address, 0, 64)
		stack = append(stack, uintptr(pc))
	}
	return stack
}
