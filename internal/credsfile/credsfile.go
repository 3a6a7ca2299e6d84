// Package credsfile finds the shared credentials file behind an expired token. The SDK reads such a
// file only once, so the remedy differs from that for any other source.
package credsfile

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Error is the error of a call that may have been signed with credentials from a file.
type Error struct {
	error
	path, key string
}

// FileOf returns the file's path if its key has made the Authorization header, and otherwise nothing. A client
// may have other credentials than its config.
func (e Error) FileOf(authorization string) string {
	if !strings.Contains(authorization, "Credential="+e.key+"/") {
		return ""
	}
	return e.path
}

// Unwrap returns the SDK's error.
func (e Error) Unwrap() error { return e.error }

// Finder is safe for concurrent use. Its zero value knows no file.
type Finder struct {
	mu        sync.Mutex
	unasked   aws.CredentialsProvider
	path, key string
}

// Watch takes the provider of a config that the guard has wrapped, in place of any other.
func (f *Finder) Watch(provider aws.CredentialsProvider) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unasked = provider
}

// timeout is for a provider that has to fetch its credentials. One that has read a file answers at once.
const timeout = time.Second

// Look is called when a token has expired. It asks each provider once, and holds no lock while it does.
func (f *Finder) Look() {
	f.mu.Lock()
	provider := f.unasked
	f.unasked = nil
	f.mu.Unlock()
	if provider == nil {
		return
	}

	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	credentials, err := provider.Retrieve(ctx)
	path, fromFile := strings.CutPrefix(credentials.Source, "SharedConfigCredentials: ")
	if err != nil || !fromFile {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.path = path
	f.key = credentials.AccessKeyID
}

// Annotate wraps err in an [Error], once a file is known.
func (f *Finder) Annotate(err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.path == "" || err == nil {
		return err
	}
	return Error{error: err, path: f.path, key: f.key}
}
