//go:build alerts

package deploy_test

// This file records what a fleet exports, and has promtool run the rules over that.

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var promtool = flag.String("promtool", "promtool", "the path of promtool")

// recording holds the values of each series, by the number of the scrape.
type recording struct {
	began   time.Time
	scrapes int
	values  map[string]map[int]float64
}

func newRecording() *recording {
	return &recording{began: time.Now(), values: map[string]map[int]float64{}}
}

func (r *recording) length() time.Duration { return time.Duration(r.scrapes) * scrapeInterval }

func (r *recording) scrape(t *testing.T, pods map[string]*pod) {
	for name, p := range pods {
		families, err := p.registry.Gather()
		require.NoError(t, err)
		for _, family := range families {
			for _, m := range family.GetMetric() {
				labels := fmt.Sprintf(`job="consumers",namespace="prod",pod=%q,instance="%[1]s:8081",version=%q`, name, p.version)
				for _, label := range m.GetLabel() {
					labels += fmt.Sprintf(",%s=%q", label.GetName(), label.GetValue())
				}
				r.add(family.GetName(), labels, m.GetGauge().GetValue()+m.GetCounter().GetValue())
			}
		}
	}
	r.scrapes++
}

func (r *recording) add(metric, labels string, value float64) {
	if strings.HasSuffix(metric, "_timestamp_seconds") { // promtool's time begins at 0
		value -= float64(r.began.Unix())
	}
	series := metric + "{" + labels + "}"
	if r.values[series] == nil {
		r.values[series] = map[int]float64{}
	}
	r.values[series][r.scrapes] = value
}

// notation writes a series as promtool reads it. Prometheus marks one that a scrape no longer has as stale.
func (r *recording) notation(series string) string {
	var words []string
	for n := range r.scrapes {
		value, present := r.values[series][n]
		_, wasPresent := r.values[series][n-1]
		switch {
		case present:
			words = append(words, strconv.FormatFloat(value, 'f', -1, 64))
		case wasPresent:
			words = append(words, "stale")
		default:
			words = append(words, "_")
		}
	}
	return strings.Join(words, " ")
}

// claim is an expression that must have no result in that minute.
type claim struct {
	Expr     string `json:"expr"`
	EvalTime string `json:"eval_time"`
}

func empty(expr string, from, to int) (claims []claim) {
	for minute := from; minute <= to; minute++ {
		claims = append(claims, claim{Expr: expr, EvalTime: fmt.Sprint(minute, "m")})
	}
	return claims
}

func holds(expr string, from, to int) []claim { return empty("absent("+expr+")", from, to) }

// firing selects the alerts with these labels. Alert is a pattern, without the common prefix.
func firing(alert string, labels ...string) string {
	labels = append(labels, `alertstate="firing"`, `namespace="prod"`, fmt.Sprintf(`alertname=~"Kinesis(%s)"`, alert))
	return "ALERTS{" + strings.Join(labels, ",") + "}"
}

const anyAlert = ".+"

type inputSeries struct {
	Series string `json:"series"`
	Values string `json:"values"`
}

type testGroup struct {
	Interval string        `json:"interval"`
	Input    []inputSeries `json:"input_series"`
	Claims   []claim       `json:"promql_expr_test"`
}

type testFile struct {
	RuleFiles []string    `json:"rule_files"`
	Tests     []testGroup `json:"tests"`
}

// check runs the shipped rules over the recording.
func (r *recording) check(t *testing.T, claims ...[]claim) {
	t.Helper()
	group := testGroup{Interval: scrapeInterval.String(), Claims: slices.Concat(claims...)}
	for _, series := range slices.Sorted(maps.Keys(r.values)) {
		group.Input = append(group.Input, inputSeries{Series: series, Values: r.notation(series)})
	}
	rules, err := filepath.Abs("alerts.yaml")
	require.NoError(t, err)
	text, err := json.Marshal(testFile{RuleFiles: []string{rules}, Tests: []testGroup{group}}) // JSON is YAML too
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "test.yaml")
	require.NoError(t, os.WriteFile(path, text, 0o600))

	output, err := exec.Command(*promtool, "test", "rules", path).CombinedOutput()
	assert.NoError(t, err, string(output))
}
