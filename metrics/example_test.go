package metrics_test

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/metrics"
)

func ExampleNewCollector() {
	guard, err := kclguard.New(kclguard.Config{Stream: "orders", LeaseTable: "orders-app"})
	if err != nil {
		panic(err)
	}
	defer guard.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(guard))

	families, _ := registry.Gather()
	for _, family := range families {
		fmt.Println(family.GetName())
	}
	// Output:
	// kclguard_problems
	// kclguard_shards_open
	// kclguard_shards_reading
	// kclguard_shards_stuck
	// kclguard_shards_unread
	// kclguard_state
	// kclguard_warnings_total
}
