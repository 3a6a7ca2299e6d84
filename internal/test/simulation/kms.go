package simulation

// KMS is asked only if there is a record to decrypt, so some of its faults spare empty reads.
// guardtest has no such rule.

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

const kmsMessage = "not authorized to decrypt records"

// decrypt applies those faults to an answer.
func (p *pod) decrypt(req *http.Request, resp *http.Response) *http.Response {
	if !slices.ContainsFunc(p.Faults, func(f Fault) bool { return f.OnlyIfData }) || resp.StatusCode != http.StatusOK {
		return resp
	}
	caller := callerOf(req.Context())
	switch _, operation := wire.Operation(req); operation {
	case "GetRecords":
		if p.kmsDenies(caller, awstest.Peek(resp)) {
			return wire.Error(req, guardtest.KMSAccessDenied, kmsMessage)
		}
	case "SubscribeToShard":
		resp.Body = &encryptedEvents{ReadCloser: resp.Body, pod: p, caller: caller}
	}
	return resp
}

// kmsDenies reports whether an answer has a record that the pod may not decrypt. Caller is nil for a probe.
func (p *pod) kmsDenies(caller *worker, answer string) bool {
	fault := slices.IndexFunc(p.Faults, func(f Fault) bool { return f.OnlyIfData && f.hits(p.index) && f.holdsAt(p.now()) })
	if fault < 0 || !strings.Contains(answer, `"Data"`) {
		return false
	}
	if caller != nil {
		p.locked(func() { caller.noteDenial(fault) })
	}
	return true
}

// encryptedEvents is a subscription that ends at the first record which KMS denies.
type encryptedEvents struct {
	io.ReadCloser
	pod     *pod
	caller  *worker
	pending bytes.Buffer
	ended   bool
}

func (e *encryptedEvents) Read(into []byte) (int, error) {
	if e.pending.Len() == 0 && !e.ended {
		frame, err := wire.ReadFrame(e.ReadCloser)
		if err != nil {
			return 0, err
		}
		if e.pod.kmsDenies(e.caller, string(frame)) {
			frame = wire.ExceptionFrame(guardtest.KMSAccessDenied, kmsMessage)
			e.ended = true
		}
		e.pending.Write(frame)
	}
	return e.pending.Read(into)
}
