package builds

import (
	"context"
	"fmt"
	"math"

	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// What it costs to answer from pending changes, in the units of queryCost: for any number of them, and for each.
const (
	deltasCost = 100
	changeCost = 0.04
)

func equalTo(value string) plan.KeyTest {
	return func(key string) string {
		return fmt.Sprintf("%[1]s = %[2]s OR %[2]s IS NULL AND %[1]s IS NULL", key, value)
	}
}

// freshKey returns the ways in which a fresh read of one key can answer.
func freshKey(ctx context.Context, conn *database.Conn, c *inspect.Compiled, readers []Reader) (_ *store.FreshKey, err error) {
	k := c.Keyed
	f := &store.FreshKey{Query: k.OverFreshRows(equalTo(k.Placeholder)), Placeholder: k.Placeholder, View: c.Plan.View, Inputs: map[int32]string{}}
	for _, t := range k.Tables {
		if t.Table.Summary != 0 {
			f.Inputs[t.Table.Summary] = t.Table.Columns[t.Number]
		}
	}
	if c.OverFreshRows != "" {
		return f, nil // the summaries beneath would compute the pending changes of all keys
	}
	for _, in := range c.Captured {
		f.Tables = append(f.Tables, in.Table.OID)
	}
	typical := func(key string) string { return key + " = (SELECT NULL::" + k.Type + ")" }
	narrowed, err := queryCost(ctx, conn, c.KeyQuery(typical))
	if err != nil {
		return nil, err
	}
	// PostgreSQL carries no condition into some constructs, such as EXCEPT, or a WITH query that is read twice.
	if direct, err := queryCost(ctx, conn, c.OfKeys(c.View(), typical)); err != nil {
		return nil, err
	} else if direct <= 2*narrowed {
		f.Direct = c.OfKeys(c.View(), func(key string) string { return key + " = " + store.FreshKeyVariable })
	}
	if most := (narrowed - deltasCost) / changeCost; most >= 100 && k.DividesState && c.Plan.Maintenance != plan.Full {
		block := freshBlock(c, readers, equalTo(store.FreshKeyVariable))
		// A power of two keeps the function from being written again for every change of the statistics.
		block.KeyType, block.Most = k.Type, 1<<int(math.Log2(min(most, 1e9)))
		f.Changes, err = block.Text()
	}
	return f, err
}

// NoteKeys stores what the SQL interface needs to know of a definition's keys.
func NoteKeys(ctx context.Context, conn *database.Conn, c *inspect.Compiled) error {
	columns := map[uint32]int16{}
	if c.Keyed != nil {
		for _, table := range c.Keyed.Tables {
			columns[table.Table.OID] = table.Number
		}
	}
	return store.NoteKeys(ctx, conn, c.ID, c.Plan.PossibleKeys, columns)
}

// queryCost returns the planner's estimate for a query whose pages are in memory. One unit is then about 10 µs.
func queryCost(ctx context.Context, conn *database.Conn, query string) (float64, error) {
	err := conn.Do(ctx, "SAVEPOINT cost; SET LOCAL seq_page_cost = 0.02; SET LOCAL random_page_cost = 0.03; SET LOCAL max_parallel_workers_per_gather = 0")
	if err != nil {
		return 0, err
	}
	plans, err := database.Value[[]struct {
		Plan struct {
			Cost float64 `json:"Total Cost"`
		}
	}](ctx, conn, "EXPLAIN (FORMAT JSON) "+query, database.Unprepared)
	if err != nil {
		return 0, err
	}
	return plans[0].Plan.Cost, conn.Do(ctx, "ROLLBACK TO cost; RELEASE cost")
}
