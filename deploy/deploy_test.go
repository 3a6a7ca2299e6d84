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
	return append(names, "kclguard_watch_last_success_timestamp_seconds") // the command's own tests find it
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
		assert.Contains(t, alert, "summary: ")
		assert.Contains(t, alert, "runbook.md#"+strings.ToLower(name)+"\n")
		assert.Contains(t, read(t, "alerts_test.yaml")+read(t, "incidents_test.go"), strings.TrimPrefix(name, "Kinesis")+`"`)
		assert.Contains(t, read(t, "../docs/runbook.md"), "\n### "+name+"\n")
	}
}

// Mimir takes 20 rules in a group by default, and not every managed Prometheus matches a metric's name by a pattern.
func TestTheRulesLoadAnywhere(t *testing.T) {
	text := regexp.MustCompile(`(?m)^ *#.*$`).ReplaceAllString(read(t, "alerts.yaml"), "")
	assert.NotRegexp(t, `__name__|ALERTS`, text)

	var recorded []string
	for _, group := range strings.Split(text, "\n  - name: ")[1:] {
		rules := strings.Split(group, "\n      - ")[1:]
		assert.LessOrEqual(t, len(rules), 20)
		for _, rule := range rules {
			head, body, _ := strings.Cut(rule, "\n")
			name := strings.TrimPrefix(head, "record: ")
			reads := regexp.MustCompile(`kclguard:\w+`).FindAllString(body, -1)
			assert.Subset(t, recorded, reads, "%s reads only the rules above it", name)
			assert.NotContains(t, reads, name)
			recorded = append(recorded, name)
		}
	}
	assert.Contains(t, recorded, "kclguard:paged")
}

// Over a range, Grafana would show the last value that it has found, long after a recovery.
func TestAPanelWithOneValueAsksForThePresent(t *testing.T) {
	for _, p := range promtool.Panels(t) {
		overTime := p.Type == "timeseries" || p.Type == "state-timeline"
		assert.Equal(t, !overTime, p.Targets[0].Instant, p.Title)
	}
}
