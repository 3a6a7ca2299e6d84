package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kclguard/kclguard/internal/fakeaws"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

// maxDelay is the most that a request takes to get from one place to the next.
const maxDelay = 2 * time.Millisecond

// delayed gives each request a latency of its own.
func (p *pod) delayed(next aws.HTTPClient) awstest.HTTP {
	return func(req *http.Request) (*http.Response, error) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return nil, err
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
		// The SDK writes an item's attributes in any order, so the ID must not depend on that.
		id := p.id()
		for word := range bytes.SplitSeq(body, []byte(`"`)) {
			if len(word) > len("}},") {
				id += hash(word)
			}
		}
		time.Sleep(p.draw(maxDelay, id))
		return next.Do(req)
	}
}

// config has no credentials, since signing would take a good part of a run's time.
func (p *process) config(network aws.HTTPClient) aws.Config {
	return aws.Config{
		Region:       fakeaws.Region,
		Credentials:  aws.AnonymousCredentials{},
		BaseEndpoint: aws.String("https://127.0.0.1"),
		Retryer:      p.newRetryer,
		HTTPClient: awstest.HTTP(func(req *http.Request) (*http.Response, error) {
			if p.life.Err() != nil {
				return nil, errors.New("the process has ended")
			}
			return network.Do(req)
		}),
	}
}

// connectToStore returns the config of a custom checkpointer, which no fault touches.
func (p *process) connectToStore() aws.Config { return p.config(p.delayed(p.account)) }

// connect returns the config of a process, whose network goes down when it ends.
func (p *process) connect() aws.Config {
	network := p.delayed(p.network)
	return p.config(awstest.HTTP(func(req *http.Request) (*http.Response, error) {
		resp, err := network.Do(req)
		if err != nil {
			return nil, err
		}
		_, operation := wire.Operation(req)
		probe := callerOf(req.Context()) == nil
		writes := slices.Contains([]string{"PutItem", "UpdateItem", "DeleteItem", "CreateTable"}, operation)
		if probe && writes && resp.StatusCode == http.StatusOK {
			p.locked(func() { p.violate(ProbeHadEffect, Always, "a probe's "+operation+" was applied") })
		}
		resp = p.decrypt(req, resp)
		if p.log != nil && (probe || resp.StatusCode != http.StatusOK) {
			p.trace(fmt.Sprintf("pod %d: %s got %d (probe: %v)", p.index, operation, resp.StatusCode, probe))
		}
		return resp, nil
	}))
}
