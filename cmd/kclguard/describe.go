package main

// This file is the plain output of status.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/survey"
	"github.com/kclguard/kclguard/internal/arns"
)

const (
	mostOwners = 8
	// widestCell holds any sequence number. JSON has the whole of a longer text.
	widestCell = 64
	lineWidth  = 100

	lagAdvice = "An owner that hangs may still renew its lease. To see that, add -lag. " +
		"It is off by default because it reads records, which counts in the stream's iterator age and its read quota."
	oneLook = "This is one look at the table and the lag. It does not show whether a checkpoint moves, or whether a " +
		"reader hangs while no record waits. kclguard watch shows the first, and a guard in the consumer both."
)

func describe(o *options, report survey.Report) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Stream %s, table %s (%s)\n", arns.Name(o.consumer.Stream), arns.Name(o.consumer.LeaseTable), report.Library)
	text.WriteString(headline(report) + "\n")
	text.WriteString(wrap(owners(report.Rows)))
	for _, f := range report.Findings {
		text.WriteString("\n" + wrap(subjectOf(f.Shards)+f.Message+" "+f.Remedy))
	}
	if o.lag && report.Verdict == survey.Well {
		text.WriteString("\n" + wrap(oneLook))
	}
	if !o.lag {
		text.WriteString("\n" + wrap(lagAdvice))
	}
	text.WriteString("\n" + tableOf(report.Rows, o.lag))
	return text.String()
}

func headline(report survey.Report) string {
	states, inTrouble := map[survey.State]int{}, 0
	for _, row := range report.Rows {
		states[row.State]++
		if row.Verdict == survey.InTrouble {
			inTrouble++
		}
	}
	var counts []string
	for _, state := range slices.Sorted(maps.Keys(states)) {
		counts = append(counts, fmt.Sprint(states[state], " ", state))
	}

	verdict := "All is well"
	switch {
	case report.Verdict == survey.InTrouble:
		verdict = fmt.Sprintf("Trouble on %d of %d shards", inTrouble, len(report.Rows))
	case report.Verdict == survey.CannotTell:
		verdict = "Cannot tell whether all is well"
	case report.MayStandStill:
		verdict = "No shard is more than -max-lag behind, but some may stand still"
	case len(report.Findings) > 0:
		verdict = "No shard is in trouble now"
	case states[survey.Unknown] > 0:
		verdict = "Every checkpoint keeps up, though the table does not show who reads"
	}
	return verdict + ": " + strings.Join(counts, ", ") + "."
}

// owners is empty if no shard is known to be read.
func owners(rows []survey.Row) string {
	held := map[string]int{}
	for _, row := range rows {
		if row.State == survey.Reading {
			held[row.Owner]++
		}
	}
	if len(held) == 0 {
		return ""
	}
	busiestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(held[b], held[a]), cmp.Compare(a, b)) }
	names := slices.SortedFunc(maps.Keys(held), busiestFirst)
	var shares []string
	for _, name := range names[:min(len(names), mostOwners)] {
		shares = append(shares, fmt.Sprintf("%s (%d)", cell(name), held[name]))
	}
	if rest := len(names) - mostOwners; rest > 0 {
		shares = append(shares, fmt.Sprintf("and %d more (down to %d)", rest, held[names[len(names)-1]]))
	}
	return "Read by " + strings.Join(shares, ", ") + "."
}

func subjectOf(shards []string) string {
	switch len(shards) {
	case 0:
		return ""
	case 1:
		return cell(shards[0]) + ": "
	default:
		return fmt.Sprintf("%s and %d more: ", cell(shards[0]), len(shards)-1)
	}
}

func tableOf(rows []survey.Row, withLag bool) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	add := func(shard, state, owner, checkpoint, lag, expires, note string) {
		cells := []string{shard, state, owner, checkpoint}
		if withLag {
			cells = append(cells, lag, expires)
		}
		_, _ = fmt.Fprintln(table, strings.Join(append(cells, note), "\t")) // a Builder takes all
	}

	add("SHARD", "STATE", "OWNER", "CHECKPOINT", "LAG", "EXPIRES", "NOTE")
	for _, row := range rows {
		lag, expires := "-", "-"
		if row.LagSeconds != nil {
			lag = (time.Duration(*row.LagSeconds) * time.Second).String()
		}
		if !row.ExpiresAt.IsZero() {
			expires = row.ExpiresAt.Format(time.RFC3339)
		}
		add(cell(row.Shard), string(row.State), cell(row.Owner), cell(row.Checkpoint), lag, expires, cmp.Or(strings.Join(row.Notes, "; "), "-"))
	}
	_ = table.Flush()
	return text.String()
}

func cell(text string) string {
	if letters := []rune(text); len(letters) > widestCell {
		return string(letters[:widestCell-3]) + "..."
	}
	return cmp.Or(text, "-")
}

// wrap breaks a paragraph into lines, and indents all but the first. An empty one gives no line.
func wrap(paragraph string) string {
	var lines []string
	for word := range strings.FieldsSeq(paragraph) {
		last := len(lines) - 1
		if last < 0 || len(lines[last])+len(word) >= lineWidth {
			lines = append(lines, word)
		} else {
			lines[last] += " " + word
		}
	}
	if lines == nil {
		return ""
	}
	return strings.Join(lines, "\n  ") + "\n"
}
