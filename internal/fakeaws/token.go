package fakeaws

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	tokenLifetime = 5 * time.Minute
	tokenPrefix   = "in-memory:"
)

// mark is a shard iterator or a page token. It holds all that the next call needs,
// so that the account keeps none.
type mark struct {
	stream, shard string
	index         int // of the next record
	issued        time.Time
}

func (m mark) issue() string {
	return fmt.Sprintf(tokenPrefix+"%s %s %d %d", m.stream, m.shard, m.index, time.Now().UnixNano())
}

func (m mark) expired() bool { return time.Since(m.issued) > tokenLifetime }

func readMark(text string) (_ mark, ok bool) {
	text, ours := strings.CutPrefix(text, tokenPrefix)
	parts := strings.Fields(text)
	if !ours || len(parts) != 4 {
		return mark{}, false
	}
	index, indexErr := strconv.Atoi(parts[2])
	issued, timeErr := strconv.ParseInt(parts[3], 10, 64)
	return mark{parts[0], parts[1], index, time.Unix(0, issued)}, indexErr == nil && timeErr == nil && index >= 0
}

// Locate returns the stream and shard of an iterator or a page token, if an account
// made it.
func Locate(token string) (stream, shard string) {
	m, _ := readMark(token)
	return m.stream, m.shard
}
