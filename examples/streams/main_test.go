package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
)

func TestOneStreamIsLockedOutAndResumesWhileTheOthersRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, partner := guardtest.NewBackend(), guardtest.NewBackend()
		ours.AddStream("orders", 1)
		ours.AddStream("payments", 1)
		partner.AddStream("shipments", 1)

		ctx, cancel := context.WithCancel(t.Context())
		mux, records, ended := http.NewServeMux(), make(chan string, 2), make(chan error)
		streams := map[string]aws.Config{"orders": ours.Config(), "payments": ours.Config(), "shipments": partner.Config()}
		go func() { ended <- run(ctx, mux, streams, func(_ string, data []byte) { records <- string(data) }) }()
		get := func(path string) *httptest.ResponseRecorder {
			response := httptest.NewRecorder()
			mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
			return response
		}

		allow := partner.Deny(guardtest.Rule{Operations: []string{"GetRecords"}})
		partner.Put("shipments", "parcel")
		ours.Put("orders", "order")
		pass(10 * time.Minute)
		assert.Equal(t, "order", <-records)
		assert.Equal(t, []int{503, 200}, []int{get("/readyz").Code, get("/livez").Code})
		assert.Contains(t, get("/readyz").Body.String(), `"in_trouble":["shipments"]`)

		allow()
		pass(time.Minute)
		assert.Equal(t, "parcel", <-records)
		assert.Equal(t, http.StatusOK, get("/readyz").Code)
		cancel()
		require.NoError(t, <-ended)
	})
}

// pass lets virtual time go by, and waits for all that happens meanwhile.
func pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}
