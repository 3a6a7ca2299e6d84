package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/lease"
)

// pageSize keeps one call from using up the capacity that the consumer needs.
const pageSize = 1000

// Table reads what one consumer has written about a stream. The tables are names or ARNs.
type Table struct {
	Client *dynamodb.Client
	Stream Stream
	Name   string
	// Groups is the table of harlow's consumer groups, if they have one of their own.
	Groups string
	// Application chooses among those in a table. It may be empty if there is only one.
	Application string
}

// Row is an entry as it was found.
type Row struct {
	lease.Entry
	layout *lease.Layout
	seenAt time.Time
}

// Contents is a consumer's rows.
type Contents struct {
	Rows []Row
	// layout is the plainest that has the table's keys.
	layout *lease.Layout
}

// SoleApplication returns the name that all rows have, if there is one.
func (c Contents) SoleApplication() string {
	if names := applicationsOf(c.Rows); len(names) == 1 {
		return names[0]
	}
	return ""
}

// Read scans the consumer's tables. Before each page, it tells progress how many rows it has.
func (t Table) Read(ctx context.Context, progress func(count int)) (c Contents, _ error) {
	for _, table := range slices.Compact([]string{t.Name, cmp.Or(t.Groups, t.Name)}) {
		layouts, err := t.recognize(ctx, table)
		if err != nil {
			return Contents{}, err
		}
		if t.Groups != "" && !slices.Contains(layouts, lease.HarlowGroups) {
			return Contents{}, fmt.Errorf("-consumer-group-table is for harlow, but table %s has the keys of %s", table, layouts[0].Library)
		}
		c.layout = layouts[0]
		found, err := t.scan(ctx, table, layouts, progress)
		if err != nil {
			return Contents{}, err
		}
		c.Rows = append(c.Rows, found...)
	}
	if t.Groups != "" {
		c.layout = lease.HarlowGroups
	}
	return c, nil
}

// ReadAgain scans a table whose layout is known.
func (t Table) ReadAgain(ctx context.Context, layout *lease.Layout, progress func(count int)) ([]Row, error) {
	return t.scan(ctx, t.Name, []*lease.Layout{layout}, progress)
}

func (t Table) explain(operation, table string, err error) *CallError {
	return explain(t.Stream.Command, detector.DynamoDB, operation, table, err)
}

func (t Table) recognize(ctx context.Context, table string) ([]*lease.Layout, error) {
	out, err := t.Client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &table})
	if err != nil {
		return nil, t.explain("DescribeTable", table, err)
	}
	keys := lease.KeysOf(out.Table)
	if layouts := lease.WithKeys(keys); layouts != nil {
		return layouts, nil
	}
	var known []string
	for _, l := range lease.Layouts {
		known = append(known, l.Library)
	}
	return nil, fmt.Errorf("the keys of table %s are %q, and no library that kclguard knows has those. It knows the tables of: %s",
		table, keys, strings.Join(known, "; "))
}

// scan returns the table's rows about the stream and the application.
func (t Table) scan(ctx context.Context, table string, layouts []*lease.Layout, progress func(count int)) (rows []Row, _ error) {
	pages := dynamodb.NewScanPaginator(t.Client, &dynamodb.ScanInput{TableName: &table, Limit: aws.Int32(pageSize)})
	for pages.HasMorePages() {
		progress(len(rows))
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, t.explain("Scan", table, err)
		}
		// A lease may last only 10 s, and an operator's clock can be further off than that.
		serverTime, _ := awsmiddleware.GetServerTime(page.ResultMetadata)
		for _, item := range page.Items {
			for _, l := range layouts {
				if entry, found := l.Entry(item, arns.Name(t.Stream.Name)); found {
					rows = append(rows, Row{Entry: entry, layout: l, seenAt: cmp.Or(serverTime, time.Now())})
				}
			}
		}
	}
	if t.Application == "" {
		rows = t.dropOtherStreams(ctx, rows)
	}
	return t.choose(table, rows)
}

// dropOtherStreams is for harlow, which joins the application and the stream with a dash. So billing-eu-orders may be
// about the stream orders, or about eu-orders. It is about the other one if Kinesis refuses its checkpoint.
// An application that is alone in the table stays, so that its checkpoints are reported.
func (t Table) dropOtherStreams(ctx context.Context, rows []Row) []Row {
	if len(applicationsOf(rows)) < 2 {
		return rows
	}
	reader := t.Stream.NewReader()
	refused := map[string]bool{}
	for _, r := range rows {
		_, tried := refused[r.Application]
		if tried || r.Checkpoint == "" || !r.layout.MayBeOfAnotherStream(r.Entry) {
			continue
		}
		_, failure := reader.Open(ctx, r.Shard, After(r.Checkpoint))
		if failure == nil || failure.RefusesPlace() { // any other error, as for a shard that has expired, proves nothing
			refused[r.Application] = failure != nil
		}
	}
	kept := slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return refused[r.Application] })
	if len(kept) == 0 {
		return rows
	}
	return kept
}

func applicationsOf(rows []Row) (names []string) {
	for _, r := range rows {
		names = append(names, r.Application)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// choose returns the rows of one application.
func (t Table) choose(table string, rows []Row) ([]Row, error) {
	names := applicationsOf(rows)

	// A group may have another name than the application in its store.
	onlyGroup := table != t.Name && len(names) == 1
	switch {
	case onlyGroup || t.Application == "" && len(names) <= 1:
		return rows, nil
	case t.Application == "":
		return nil, fmt.Errorf("table %s holds several applications of stream %s. Choose one with -application: %q", table, t.Stream.Name, names)
	case !slices.Contains(names, t.Application):
		return nil, fmt.Errorf("table %s has no application %q of stream %s. It has %q", table, t.Application, t.Stream.Name, slices.DeleteFunc(names, isEmpty))
	default:
		return slices.DeleteFunc(rows, func(r Row) bool { return r.Application != t.Application }), nil
	}
}

func isEmpty(name string) bool { return name == "" }
