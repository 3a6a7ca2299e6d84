// Package guardtest lets a test lock a consumer out.
//
// A [Backend] is Kinesis and DynamoDB in memory. A [Client] answers the calls that
// you choose with errors in AWS's format, and forwards the rest: to a backend, or
// to an emulator, which enforces no IAM.
package guardtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kclguard/kclguard/internal/wire"
)

// Client is an HTTP client for [aws.Config]. It is safe for concurrent use, so
// rules can come and go while a consumer runs. Requests to services other than
// Kinesis and DynamoDB are always forwarded.
type Client struct {
	next aws.HTTPClient

	mu     sync.Mutex
	rules  []*ruleInForce // oldest first
	open   map[*subscription]call
	stream string // the last one named, for the messages of calls that name none
}

type ruleInForce struct {
	Rule
	dice   *rand.Rand // under the client's lock
	lifted context.Context
}

// affects rolls the dice for a call that matches.
func (r *ruleInForce) affects(c call) bool {
	return r.matches(c) && (r.Rate == 0 || r.dice.Float64() < r.Rate)
}

// holdBack waits as long as the rule says.
func (r *ruleInForce) holdBack(ctx context.Context) error {
	if r.Hang {
		select {
		case <-r.lifted.Done():
		case <-ctx.Done():
		}
	}
	if r.Delay > 0 {
		select {
		case <-time.After(r.Delay):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

var _ aws.HTTPClient = (*Client)(nil)

// NewClient returns a client that denies nothing yet, and forwards to next. Nil
// means [http.DefaultClient].
func NewClient(next aws.HTTPClient) *Client {
	if next == nil {
		next = http.DefaultClient
	}
	return &Client{next: next, open: map[*subscription]call{}}
}

// Deny puts a rule in force until allow is called. Where several rules match a
// call, the oldest answers it. Deny panics on a rule that could never match, since
// a test with such a rule would prove nothing.
func (c *Client) Deny(rule Rule) (allow func()) {
	must(rule.validate())
	rule.Operations = slices.Clone(rule.Operations)
	lifted, lift := context.WithCancel(context.Background())
	added := &ruleInForce{rule, rand.New(rand.NewPCG(1, 2)), lifted}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.rules = append(c.rules, added)
	for s := range c.open {
		c.interrupt(s, added)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.rules = slices.DeleteFunc(c.rules, func(r *ruleInForce) bool { return r == added })
		lift()
	}
}

// Do answers or forwards a request.
func (c *Client) Do(req *http.Request) (*http.Response, error) {
	if service, _ := wire.Operation(req); service == "" {
		return c.next.Do(req)
	}
	calls, req, err := readCalls(req)
	if err != nil {
		return nil, fmt.Errorf("guardtest: reading the request: %w", err)
	}
	rule, message := c.ruleFor(calls)
	if rule == nil {
		return c.forward(req, calls[0])
	}
	if err := rule.holdBack(req.Context()); err != nil {
		return nil, err
	}
	switch {
	case rule.InStream:
		refused := &subscription{upstream: http.NoBody, forget: func() {}}
		refused.interrupt(rule.code(), message)
		return wire.Response(req, http.StatusOK, refused), nil
	case rule.refuses():
		resp := wire.Error(req, rule.code(), message)
		resp.StatusCode = cmp.Or(rule.Status, resp.StatusCode)
		return resp, nil
	case rule.LoseAnswer:
		if resp, err := c.next.Do(req); err == nil {
			_ = resp.Body.Close()
		}
		return nil, errors.New("guardtest: connection reset by peer") // the SDK knows it by these words
	default:
		return c.forward(req, calls[0])
	}
}

func (c *Client) ruleFor(calls []call) (_ *ruleInForce, message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if calls[0].isKinesis() {
		c.stream = cmp.Or(calls[0].Name, c.stream)
	}
	for _, rule := range c.rules {
		if i := slices.IndexFunc(calls, rule.affects); i >= 0 {
			return rule, rule.message(calls[i], c.stream)
		}
	}
	return nil, ""
}

// forward passes a request on, and keeps hold of a subscription so that a later
// rule can reach into it.
func (c *Client) forward(req *http.Request, call call) (*http.Response, error) {
	resp, err := c.next.Do(req)
	if err != nil || resp.StatusCode != http.StatusOK || call.Operation != subscribeToShard {
		return resp, err
	}
	s := &subscription{upstream: resp.Body}
	s.forget = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.open, s)
	}
	resp.Body = s

	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[s] = call
	for _, rule := range c.rules {
		if rule.Rate == 0 { // it came while the request was under way
			c.interrupt(s, rule)
		}
	}
	return resp, nil
}

// interrupt sends the error of an InStream rule into an open subscription.
func (c *Client) interrupt(s *subscription, rule *ruleInForce) {
	if call, open := c.open[s]; open && rule.InStream && rule.affects(call) {
		s.interrupt(rule.code(), rule.message(call, c.stream))
		delete(c.open, s)
	}
}
