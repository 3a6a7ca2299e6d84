package deploy_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/internal/test/promtool"
	"github.com/kclguard/kclguard/metrics"
)

var metricName = regexp.MustCompile(`kclguard_\w+`)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func exported(t *testing.T) (names []string) {
	t.Helper()
	guard, err := kclguard.New(kclguard.Config{Stream: "orders"})
	require.NoError(t, err)
	defer guard.Close()
	descriptions := make(chan *prometheus.Desc, 100)
	metrics.NewCollector(guard).Describe(descriptions)
	metrics.NewShardCollector(guard).Describe(descriptions)
	close(descriptions)
	for d := range descriptions {
		names = append(names, metricName.FindString(d.String()))
	}
	return names
}

func TestRulesPanelsAndDocsNameOnlyMetricsThatAreExported(t *testing.T) {
	for _, path := range []string{"alerts.yaml", "alerts_test.yaml", "dashboard.json", "../docs/operating.md"} {
		named := metricName.FindAllString(read(t, path), -1)
		assert.NotEmpty(t, named, path)
		assert.Subset(t, exported(t), named, path)
	}
}

func TestEachAlertHasASeverityASummaryATestAndAnEntryInTheRunbook(t *testing.T) {
	rules := read(t, "alerts.yaml")
	alerts := strings.Split(rules, "- alert: ")[1:]
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		name, _, _ := strings.Cut(alert, "\n")
		assert.Regexp(t, `severity: \w`, alert)
		assert.Regexp(t, `summary: \w.*\n(.*\n){0,8}.*runbook\.md#`+strings.ToLower(name)+"\n", rules)
		assert.Contains(t, read(t, "alerts_test.yaml")+read(t, "incidents_test.go"), strings.TrimPrefix(name, "Kinesis")+`"`)
		assert.Contains(t, read(t, "../docs/runbook.md"), "\n### "+name+"\n")
	}
}

// Over a range, Grafana would show the last value that it has found, long after a recovery.
func TestAPanelWithOneValueAsksForThePresent(t *testing.T) {
	for _, p := range promtool.Panels(t) {
		overTime := p.Type == "timeseries" || p.Type == "state-timeline"
		assert.Equal(t, !overTime, p.Targets[0].Instant, p.Title)
	}
}
