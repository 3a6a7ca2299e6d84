// Package promtool records what processes export, and has promtool run the shipped rules over that.
package promtool

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ScrapeInterval is the time between two scrapes of a recording.
const ScrapeInterval = 30 * time.Second

var (
	command = flag.String("promtool", "promtool", "the path of promtool")
	deploy  = flag.String("deploy", ".", "the directory of the rules and the dashboard")
)

// Target is a process that is scraped.
type Target struct {
	Pod, Version string
	Registry     *prometheus.Registry
}

// Recording holds the values of each series, by the number of the scrape.
type Recording struct {
	began   time.Time
	scrapes int
	values  map[string]map[int]float64
}

// NewRecording begins now.
func NewRecording() *Recording {
	return &Recording{began: time.Now(), values: map[string]map[int]float64{}}
}

// Length is the time of the next scrape.
func (r *Recording) Length() time.Duration { return time.Duration(r.scrapes) * ScrapeInterval }

// Scrape adds what the targets export now.
func (r *Recording) Scrape(t *testing.T, targets ...Target) {
	for _, p := range targets {
		families, err := p.Registry.Gather()
		require.NoError(t, err)
		for _, family := range families {
			for _, m := range family.GetMetric() {
				labels := fmt.Sprintf(`job="consumers",namespace="prod",pod=%q,instance="%[1]s:8081",version=%q`, p.Pod, p.Version)
				for _, label := range m.GetLabel() {
					labels += fmt.Sprintf(",%s=%q", label.GetName(), label.GetValue())
				}
				r.add(family.GetName(), labels, m.GetGauge().GetValue()+m.GetCounter().GetValue())
			}
		}
	}
	r.scrapes++
}

func (r *Recording) add(metric, labels string, value float64) {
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
func (r *Recording) notation(series string) string {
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

// Claim is an expression that must have no result in that minute.
type Claim struct {
	Expr     string `json:"expr"`
	EvalTime string `json:"eval_time"`
}

// Empty claims that an expression has no result in any of these minutes.
func Empty(expr string, from, to int) (claims []Claim) {
	for minute := from; minute <= to; minute++ {
		claims = append(claims, Claim{Expr: expr, EvalTime: fmt.Sprint(minute, "m")})
	}
	return claims
}

// Holds claims that it has one in each.
func Holds(expr string, from, to int) []Claim { return Empty("absent("+expr+")", from, to) }

// Firing selects the alerts with these labels. Alert is a pattern, without the common prefix.
func Firing(alert string, labels ...string) string {
	labels = append(labels, `alertstate="firing"`, `namespace="prod"`, fmt.Sprintf(`alertname=~"Kinesis(%s)"`, alert))
	return "ALERTS{" + strings.Join(labels, ",") + "}"
}

// Pages claims that an alert has begun to fire this many times up to that minute.
func Pages(count, minute int) []Claim {
	starts := fmt.Sprintf("count_over_time((%[1]s unless %[1]s offset 1m)[%[2]dm:1m])", Firing(AnyAlert), minute)
	return Empty(fmt.Sprintf("%[1]s and on () sum(%[1]s) != %[2]d or (vector(%[2]d) > 0 unless on () %[1]s)", starts, count), minute, minute)
}

// AnyAlert is a pattern for Firing.
const AnyAlert = ".+"

type inputSeries struct {
	Series string `json:"series"`
	Values string `json:"values"`
}

type testGroup struct {
	Interval string        `json:"interval"`
	Input    []inputSeries `json:"input_series"`
	Claims   []Claim       `json:"promql_expr_test"`
}

type testFile struct {
	RuleFiles []string    `json:"rule_files"`
	Tests     []testGroup `json:"tests"`
}

// Check runs the shipped rules over the recording.
func (r *Recording) Check(t *testing.T, claims ...[]Claim) {
	t.Helper()
	group := testGroup{Interval: ScrapeInterval.String(), Claims: slices.Concat(claims...)}
	for _, series := range slices.Sorted(maps.Keys(r.values)) {
		group.Input = append(group.Input, inputSeries{Series: series, Values: r.notation(series)})
	}
	rules, err := filepath.Abs(filepath.Join(*deploy, "alerts.yaml"))
	require.NoError(t, err)
	text, err := json.Marshal(testFile{RuleFiles: []string{rules}, Tests: []testGroup{group}}) // JSON is YAML too
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "test.yaml")
	require.NoError(t, os.WriteFile(path, text, 0o600))

	output, err := exec.Command(*command, "test", "rules", path).CombinedOutput()
	assert.NoError(t, err, string(output))
}

// Panel is one of the dashboard's.
type Panel struct {
	Title, Type string
	Targets     []struct {
		Expr    string
		Instant bool
	}
}

// Panels reads the dashboard.
func Panels(t *testing.T) []Panel {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(*deploy, "dashboard.json"))
	require.NoError(t, err)
	var dashboard struct{ Panels []Panel }
	require.NoError(t, json.Unmarshal(text, &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	return dashboard.Panels
}

var variable = regexp.MustCompile(`\$(job|namespace|stream)`)

// Queries returns the panel's, for all consumers.
func (p Panel) Queries() (queries []string) {
	for _, target := range p.Targets {
		queries = append(queries, "("+variable.ReplaceAllString(target.Expr, ".*")+")")
	}
	return queries
}

// Query returns the first query of the panel whose title begins so.
func Query(t *testing.T, title string) string {
	t.Helper()
	panels := Panels(t)
	i := slices.IndexFunc(panels, func(p Panel) bool { return strings.HasPrefix(p.Title, title) })
	require.GreaterOrEqual(t, i, 0, "no panel %q", title)
	return panels[i].Queries()[0]
}
