package guardtest

import (
	"bytes"
	"io"
	"sync/atomic"

	"github.com/kclguard/kclguard/internal/wire"
)

// subscription is the body of an event stream that can be cut short by an
// exception. It hands on whole frames, so the exception never lands inside one.
type subscription struct {
	upstream  io.ReadCloser
	forget    func()
	exception atomic.Pointer[[]byte]

	// Only the reader touches these.
	pending        bytes.Buffer
	started, ended bool
}

func (s *subscription) interrupt(code, message string) {
	exception := wire.ExceptionFrame(code, message)
	s.exception.Store(&exception)
	_ = s.upstream.Close() // wakes the reader
}

func (s *subscription) Read(p []byte) (int, error) {
	if s.pending.Len() == 0 && !s.ended {
		if err := s.fill(); err != nil {
			return 0, err
		}
	}
	return s.pending.Read(p)
}

func (s *subscription) fill() error {
	frame, err := wire.ReadFrame(s.upstream)
	if err == nil {
		s.pending.Write(frame)
		s.started = true
		return nil
	}
	exception := s.exception.Load()
	if exception == nil {
		return err
	}
	if !s.started {
		s.pending.Write(wire.InitialFrame())
	}
	s.pending.Write(*exception)
	s.ended = true
	return nil
}

func (s *subscription) Close() error {
	s.forget()
	return s.upstream.Close()
}
