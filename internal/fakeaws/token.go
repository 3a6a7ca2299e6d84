package fakeaws

import (
	"errors"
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
	index         int       // of the next record
	searched      time.Time // how far the shard has been searched for that record
	issued        time.Time
}

func (m mark) issue() string {
	return fmt.Sprintf(tokenPrefix+"%s %s %d %d %d", m.stream, m.shard, m.index, m.searched.UnixMilli(), time.Now().UnixNano())
}

func (m mark) expired() bool { return time.Since(m.issued) > tokenLifetime }

func readMark(text string) (_ mark, ok bool) {
	text, ours := strings.CutPrefix(text, tokenPrefix)
	parts := strings.Fields(text)
	if !ours || len(parts) != 5 {
		return mark{}, false
	}
	index, indexErr := strconv.Atoi(parts[2])
	searched, searchedErr := strconv.ParseInt(parts[3], 10, 64)
	issued, issuedErr := strconv.ParseInt(parts[4], 10, 64)
	m := mark{stream: parts[0], shard: parts[1], index: index, searched: time.UnixMilli(searched), issued: time.Unix(0, issued)}
	return m, errors.Join(indexErr, searchedErr, issuedErr) == nil && index >= 0
}

// Locate returns the stream and shard of an iterator or a page token, if an account
// made it.
func Locate(token string) (stream, shard string) {
	m, _ := readMark(token)
	return m.stream, m.shard
}
