// Package wire writes what Kinesis and DynamoDB send: JSON responses, errors,
// and the frames of a subscription.
package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"

	"github.com/kclguard/kclguard/detector"
)

// RequestID is the ID of every response.
const RequestID = "00000000-0000-4000-8000-000000000000"

// Operation returns the service and the operation of a request. Both are empty
// for a request to any other service.
func Operation(req *http.Request) (service, operation string) {
	api, operation, _ := strings.Cut(req.Header.Get("X-Amz-Target"), ".")
	service, _, _ = strings.Cut(api, "_")
	if service != detector.Kinesis && service != detector.DynamoDB {
		return "", ""
	}
	return service, operation
}

// Response answers req.
func Response(req *http.Request, status int, body io.ReadCloser) *http.Response {
	return &http.Response{
		StatusCode:    status,
		Header:        http.Header{"Content-Type": {req.Header.Get("Content-Type")}, "X-Amzn-Requestid": {RequestID}},
		Body:          body,
		ContentLength: -1,
		Proto:         "HTTP/2.0", // which subscriptions require
		ProtoMajor:    2,
		Request:       req,
	}
}

// JSON answers req with a whole body. DynamoDB's client logs a warning if that has no checksum.
func JSON(req *http.Request, status int, body []byte) *http.Response {
	resp := Response(req, status, io.NopCloser(bytes.NewReader(body)))
	if service, _ := Operation(req); service == detector.DynamoDB {
		resp.Header.Set("X-Amz-Crc32", fmt.Sprint(crc32.ChecksumIEEE(body)))
	}
	return resp
}

// Error answers req with an error, whose status is 400.
func Error(req *http.Request, code, message string) *http.Response {
	if service, _ := Operation(req); service == detector.DynamoDB {
		code = "com.amazon.coral.service#" + code
	}
	return JSON(req, http.StatusBadRequest, errorJSON(code, message))
}

func errorJSON(code, message string) []byte {
	body, _ := json.Marshal(map[string]string{"__type": code, "message": message}) // strings cannot fail
	return body
}

// InitialFrame opens every subscription.
func InitialFrame() []byte { return frame("event", "initial-response", []byte("{}")) }

// EventFrame carries a SubscribeToShardEvent, given as JSON.
func EventFrame(event string) []byte { return frame("event", "SubscribeToShardEvent", []byte(event)) }

// ExceptionFrame ends a subscription with an error.
func ExceptionFrame(code, message string) []byte {
	return frame("exception", code, errorJSON(code, message))
}

func frame(messageType, name string, payload []byte) []byte {
	message := eventstream.Message{Payload: payload}
	message.Headers.Set(":message-type", eventstream.StringValue(messageType))
	message.Headers.Set(":"+messageType+"-type", eventstream.StringValue(name))
	message.Headers.Set(":content-type", eventstream.StringValue("application/x-amz-json-1.1"))
	var buf bytes.Buffer
	if err := eventstream.NewEncoder().Encode(&buf, message); err != nil {
		panic(err) // only for a name of over 32 KiB
	}
	return buf.Bytes()
}

// ReadFrame reads one frame, which begins with its own length.
func ReadFrame(r io.Reader) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	frame := bytes.NewBuffer(length[:])
	rest := int64(binary.BigEndian.Uint32(length[:])) - int64(len(length))
	if _, err := io.CopyN(frame, r, rest); err != nil {
		return nil, err
	}
	return frame.Bytes(), nil
}
