package builds

import (
	"context"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// StoreFresh stores what a summary's fresh view needs of its plan.
func StoreFresh(ctx context.Context, conn *database.Conn, summary int32, c *inspect.Compiled, readers []Reader) (err error) {
	fresh := store.Fresh{Query: c.OverFreshRows}
	if c.Plan.Maintenance != plan.Full {
		if fresh.Changes, err = freshBlock(c, readers, nil).Text(); err != nil {
			return err
		}
	}
	if c.Keyed != nil {
		if fresh.Key, err = freshKey(ctx, conn, c, readers); err != nil {
			return err
		}
	}
	return store.StoreFresh(ctx, conn, summary, c.ID, c.Plan.Build, fresh)
}

func freshBlock(c *inspect.Compiled, readers []Reader, keys plan.KeyTest) store.FreshBlock {
	p := c.Plan
	block := store.FreshBlock{Definition: c.ID, Build: p.Build, Sources: Tables(readers), ChangesWithNoWrites: p.Clock}
	for _, column := range c.Types {
		block.Types = append(block.Types, column.Base)
	}
	if p.View != plan.ViewName(p.Build, 0) {
		block.LaterView = p.View
	}
	bindings := plan.Bindings{Clock: store.FreshClock, Ticks: true, Keys: plan.Keys{Covered: keys}}
	for _, r := range readers {
		changes := r.Pending(store.FreshSince, "true")
		if r.Table.Summary != 0 {
			changes, block.ChangesWithNoWrites = changes+" UNION ALL "+r.upstreamChanges(), true
		}
		bindings.Changes, bindings.Sources = append(bindings.Changes, changes), append(bindings.Sources, r.Rows())
	}
	var reads []int
	block.Pending, reads = p.Pending(bindings)
	for _, at := range reads {
		block.Read = append(block.Read, readers[at].SourceTable)
	}
	return block
}

// upstreamChanges is a query for what a source that is a summary has yet to apply.
func (r Reader) upstreamChanges() string {
	var columns []string
	for _, number := range r.Numbers {
		columns = append(columns, plan.Column(number))
	}
	return store.UpstreamChanges(r.Table.Summary, strings.Join(append([]string{"w"}, r.Select(columns)...), ", "))
}
