package survey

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
	"github.com/kclguard/kclguard/internal/redact"
)

// pageSize keeps one call from using up the capacity that the consumer needs.
const pageSize = 1000

// row is an entry as it was found.
type row struct {
	lease.Entry
	layout *lease.Layout
	seenAt time.Time
}

func (s *survey) readTables(ctx context.Context) (rows []row, _ error) {
	for _, table := range slices.Compact([]string{s.Table, cmp.Or(s.GroupTable, s.Table)}) {
		layouts, err := s.recognize(ctx, table)
		if err != nil {
			return nil, err
		}
		if s.GroupTable != "" && !slices.Contains(layouts, lease.HarlowGroups) {
			return nil, fmt.Errorf("-consumer-group-table is for harlow, but table %s has the keys of %s", table, layouts[0].Library)
		}
		s.layout = layouts[0]
		found, err := s.scan(ctx, table, layouts)
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	if s.GroupTable != "" {
		s.layout = lease.HarlowGroups
	}
	return rows, nil
}

// take puts a row with its shard. With harlow's groups, the lease and the checkpoint are two rows.
func (s *survey) take(r row) {
	sh := s.shards[r.Shard]
	if sh == nil {
		if !r.Finished && r.layout.Ending != lease.Leaves {
			s.expired = append(s.expired, redact.Text(r.Shard))
		}
		return
	}
	checkpoint := cmp.Or(r.Checkpoint, sh.entry.Checkpoint)
	if r.layout.HasOwners() {
		s.layout = r.layout
		sh.entry = r.Entry
		sh.seenAt = r.seenAt
		sh.hasLease = true
	}
	sh.entry.Checkpoint = checkpoint
	s.seesCheckpoints = s.seesCheckpoints || r.layout.HasCheckpoints()
}

func (s *survey) recognize(ctx context.Context, table string) ([]*lease.Layout, error) {
	out, err := s.DynamoDB.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &table})
	if err != nil {
		return nil, explain(detector.DynamoDB, "DescribeTable", table, err)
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
func (s *survey) scan(ctx context.Context, table string, layouts []*lease.Layout) (rows []row, _ error) {
	pages := dynamodb.NewScanPaginator(s.DynamoDB, &dynamodb.ScanInput{TableName: &table, Limit: aws.Int32(pageSize)})
	for pages.HasMorePages() {
		s.Progress("Reading the table", fmt.Sprint(len(rows)))
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explain(detector.DynamoDB, "Scan", table, err)
		}
		// A lease may last only 10 s, and an operator's clock can be further off than that.
		serverTime, _ := awsmiddleware.GetServerTime(page.ResultMetadata)
		for _, item := range page.Items {
			for _, l := range layouts {
				if entry, found := l.Entry(item, arns.Name(s.Stream)); found {
					rows = append(rows, row{Entry: entry, layout: l, seenAt: cmp.Or(serverTime, time.Now())})
				}
			}
		}
	}
	return s.choose(table, rows)
}

// choose returns the rows of one application.
func (s *survey) choose(table string, rows []row) ([]row, error) {
	var names []string
	for _, r := range rows {
		names = append(names, r.Application)
	}
	slices.Sort(names)
	names = slices.Compact(names)

	// A group may have another name than the application in its store.
	onlyGroup := table != s.Table && len(names) == 1
	switch {
	case onlyGroup || s.Application == "" && len(names) <= 1:
		return rows, nil
	case s.Application == "":
		return nil, fmt.Errorf("table %s holds several applications of stream %s. Choose one with -application: %q", table, s.Stream, names)
	case !slices.Contains(names, s.Application):
		return nil, fmt.Errorf("table %s has no application %q of stream %s. It has %q", table, s.Application, s.Stream, slices.DeleteFunc(names, isEmpty))
	default:
		return slices.DeleteFunc(rows, func(r row) bool { return r.Application != s.Application }), nil
	}
}

func isEmpty(name string) bool { return name == "" }

// The Java KCL renews a lease three times in its 10 s, by default. These looks span that.
const (
	counterLooks    = 3
	counterInterval = 4 * time.Second
)

// watchCounters reads the table again until each counter has risen, or a lease's time has passed.
func (s *survey) watchCounters(ctx context.Context) {
	for look := 0; look < counterLooks && s.anyCounterStands(); look++ {
		s.Progress("Waiting for the owners to renew their leases", "")
		_ = sleep(ctx, counterInterval) // the scan has the same error
		rows, err := s.scan(ctx, s.Table, []*lease.Layout{s.layout})
		if err != nil {
			s.gaps = append(s.gaps, err)
			return
		}
		for _, r := range rows {
			if sh := s.shards[r.Shard]; sh != nil && sh.hasLease && r.Counter != sh.entry.Counter {
				sh.renewals++
				sh.entry.Counter = r.Counter
				sh.entry.Owner = r.Owner
				s.mostRenewals = max(s.mostRenewals, sh.renewals)
			}
		}
	}
}

func (s *survey) anyCounterStands() bool {
	for _, sh := range s.shards {
		if !sh.finished && sh.entry.Owner != "" && sh.entry.Counter != "" && sh.renewals == 0 {
			return true
		}
	}
	return false
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
