// Package awstest drives real SDK clients on an in-memory HTTP client, for this
// module's tests. It opens no socket, so it works inside testing/synctest.
package awstest

import (
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kclguard/kclguard/internal/wire"
)

// The consumer of every test.
const (
	Stream      = "orders"
	LeaseTable  = "orders-app"
	Index       = "by-owner"
	ConsumerARN = "arn:aws:kinesis:us-east-1:111122223333:stream/orders/consumer/orders-app:1767225600"
)

// Config returns a configuration with fake credentials and no retries.
func Config(client aws.HTTPClient) aws.Config {
	return aws.Config{
		Region:       "us-east-1",
		Credentials:  credentials.NewStaticCredentialsProvider("fake", "fake", ""),
		HTTPClient:   client,
		BaseEndpoint: aws.String("https://127.0.0.1"),
		Retryer:      func() aws.Retryer { return aws.NopRetryer{} },
	}
}

// HTTP is a function as an HTTP client.
type HTTP func(*http.Request) (*http.Response, error)

// Do calls the function.
func (f HTTP) Do(req *http.Request) (*http.Response, error) { return f(req) }

// ServeHTTP lets a loopback server answer as the function does.
func (f HTTP) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	resp, err := f(req)
	var body []byte
	if err == nil {
		body, err = io.ReadAll(resp.Body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	_, _ = w.Write(body)
}

// OK answers req with a 200 and the given JSON.
func OK(req *http.Request, body string) *http.Response {
	return wire.JSON(req, http.StatusOK, []byte(body))
}

// Peek returns the body of an answer, and leaves it there to be read.
func Peek(resp *http.Response) string {
	body, _ := io.ReadAll(resp.Body) // in memory
	resp.Body = io.NopCloser(strings.NewReader(string(body)))
	return string(body)
}

// Subscription answers req with an open event stream. Frames written to feed
// arrive in it, and closing feed ends it cleanly.
func Subscription(req *http.Request) (_ *http.Response, feed io.WriteCloser) {
	r, w := io.Pipe()
	body := struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader(string(wire.InitialFrame())), r), r}
	return wire.Response(req, http.StatusOK, body), w
}

// Healthy lets every call succeed. A read returns one record, and a subscription
// stays open.
var Healthy = HTTP(func(req *http.Request) (*http.Response, error) {
	switch _, operation := wire.Operation(req); operation {
	case "GetRecords":
		return OK(req, `{"Records":[{"Data":"aGk=","PartitionKey":"k","SequenceNumber":"1"}],"NextShardIterator":"i"}`), nil
	case "SubscribeToShard":
		resp, _ := Subscription(req)
		return resp, nil
	default:
		return OK(req, "{}"), nil
	}
})
