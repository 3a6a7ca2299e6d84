package awstest

import (
	"testing/synctest"
	"time"
)

// Pass lets virtual time pass in a synctest bubble, and then lets every goroutine
// come to rest. Outside a bubble it panics, so no test can really sleep.
func Pass(d time.Duration) {
	synctest.Wait()
	<-time.After(d)
	synctest.Wait()
}
