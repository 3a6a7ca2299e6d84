package goroutines

import (
	"fmt"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// Stack is where a goroutine waits. It never changes, and has no values of arguments. It is zero if that is not known.
type Stack struct {
	// Text has a line for each call, the innermost first.
	Text string
	// Function is the application's innermost, with its file and line.
	Function string
}

// A stack's text has only so many calls from its inner end, and from the application's function outwards.
const (
	innerCalls = 4
	outerCalls = 8
)

// call is a function, and the file and line at which it is.
type call struct{ function, place string }

func newStack(calls []call) *Stack {
	if len(calls) == 0 {
		return &Stack{}
	}

	own := applicationsCall(calls)
	var lines []string
	for i, c := range calls {
		switch {
		case i < innerCalls || i >= own && i < own+outerCalls:
			lines = append(lines, c.function+" "+c.place)
		case lines[len(lines)-1] != "...":
			lines = append(lines, "...")
		}
	}
	return &Stack{
		Text:     strings.Join(lines, "\n"),
		Function: fmt.Sprintf("%s (%s)", path.Base(calls[own].function), path.Base(calls[own].place)),
	}
}

// applicationsCall returns the innermost call in the main module. If there is none, it returns the
// innermost outside the standard library.
func applicationsCall(calls []call) int {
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

func inMainModule(c call) bool {
	rest, found := strings.CutPrefix(c.function, mainModule())
	inModule := found && strings.IndexAny(strings.TrimPrefix(rest, "_test"), "./") == 0
	return inModule || strings.HasPrefix(c.function, "main.")
}

// hasDomain reports whether a function's import path begins with one, as none of the standard library's does.
func hasDomain(c call) bool {
	first, _, found := strings.Cut(c.function, "/")
	return found && strings.Contains(first, ".")
}
