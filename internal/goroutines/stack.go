package goroutines

import (
	"fmt"
	"path"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// Stack is where a goroutine waits. It never changes, and has no values of arguments.
type Stack struct {
	// Text has a line for each call, the innermost first.
	Text string
	// Function is the application's innermost, with its file and line.
	Function string

	start uintptr // as startOf gives it
}

// A stack's text has only so many calls from its inner end, and from the application's function outwards.
const (
	innerCalls = 4
	outerCalls = 8
)

func newStack(addresses []uintptr) *Stack {
	calls := callsAt(addresses)
	stack := &Stack{start: startOf(addresses)}
	if len(calls) == 0 {
		return stack
	}

	own := applicationsCall(calls)
	stack.Function = fmt.Sprintf("%s (%s:%d)", path.Base(calls[own].Function), path.Base(calls[own].File), calls[own].Line)
	var lines []string
	for i, call := range calls {
		switch {
		case i < innerCalls || i >= own && i < own+outerCalls:
			lines = append(lines, fmt.Sprintf("%s %s:%d", call.Function, call.File, call.Line))
		case lines[len(lines)-1] != "...":
			lines = append(lines, "...")
		}
	}
	stack.Text = strings.Join(lines, "\n")
	return stack
}

// callsAt leaves out the runtime's own.
func callsAt(addresses []uintptr) (calls []runtime.Frame) {
	frames := runtime.CallersFrames(addresses)
	for more := len(addresses) > 0; more; {
		var call runtime.Frame
		call, more = frames.Next()
		if !strings.HasPrefix(call.Function, "runtime.") && !strings.HasPrefix(call.Function, "internal/") {
			calls = append(calls, call)
		}
	}
	return calls
}

// applicationsCall returns the innermost call in the main module. If there is none, it returns the
// innermost outside the standard library.
func applicationsCall(calls []runtime.Frame) int {
	if i := slices.IndexFunc(calls, inMainModule); i >= 0 {
		return i
	}
	return max(slices.IndexFunc(calls, hasDomain), 0)
}

var mainModule = sync.OnceValue(func() string {
	if info, found := debug.ReadBuildInfo(); found {
		return info.Main.Path
	}
	return ""
})

func inMainModule(call runtime.Frame) bool {
	rest, found := strings.CutPrefix(call.Function, mainModule())
	inModule := found && strings.IndexAny(strings.TrimPrefix(rest, "_test"), "./") == 0
	return inModule || strings.HasPrefix(call.Function, "main.")
}

// hasDomain reports whether a function's import path begins with one, as none of the standard library's does.
func hasDomain(call runtime.Frame) bool {
	first, _, found := strings.Cut(call.Function, "/")
	return found && strings.Contains(first, ".")
}
