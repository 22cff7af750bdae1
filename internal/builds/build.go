// Package builds joins compiled plans to the catalog: it stores and loads them, and writes the SQL through which
// they read their sources. The catalog knows nothing of the compiler, and the compiler writes nothing to the catalog.
package builds

import (
	"context"
	"maps"

	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Build is what is stored beside a summary's state.
type Build struct {
	Plan       *plan.Plan
	Statistics store.Statistics
	Frozen     store.Frozen
	// RunsQuery is set if it has no state, and every change makes it run the query again.
	RunsQuery bool
	Sources   []int32 // the source of each of the plan's inputs
	// Settings are those under which state is filled, and BatchSettings those of deltas.
	Settings, BatchSettings map[string]string
	Watch                   []store.Watched // in the database that runs them
	Digest                  string
}

// BatchSettings adds planner settings that make a delta use index scans, even on a table that was tiny when the statement
// was planned.
func BatchSettings(settings map[string]string, p *plan.Plan) map[string]string {
	all := map[string]string{
		"enable_seqscan": "off", "enable_bitmapscan": "off", "enable_memoize": "off", "enable_indexscan": "on", "enable_tidscan": "on",
		"enable_nestloop": "on", "enable_hashjoin": "on", "enable_hashagg": "on",
		"max_parallel_workers_per_gather": "0", "plan_cache_mode": "force_generic_plan", "jit": "off", "standard_conforming_strings": "on",
	}
	// The planner underestimates changes, and so the cost of sorting them. A rerun SELECT is planned like the user's.
	if p.Maintenance != plan.Full {
		all["enable_sort"] = "off"
	}
	maps.Copy(all, settings)
	return all
}

// UseSettings switches from the settings of a build's deltas to those of its query.
func (b *Build) UseSettings(ctx context.Context, conn *database.Conn) error {
	if err := conn.Do(ctx, "SELECT count(set_config(name, reset_val, true)) FROM pg_settings WHERE $1::jsonb ? name AND name ^@ 'enable_'", b.BatchSettings); err != nil {
		return err
	}
	return conn.Do(ctx, store.UseSettings, b.Settings)
}

// Load returns a build, or nil if there is none that this release can run.
func Load(ctx context.Context, conn *database.Conn, id int64) (*Build, error) {
	return store.LoadBuild[Build](ctx, conn, id, plan.Format)
}

// HasState reports whether all of a plan's tables, and its view of the summary, exist.
func HasState(ctx context.Context, conn *database.Conn, p *plan.Plan) (bool, error) {
	names := []string{p.View}
	for _, fill := range p.Fills {
		if !fill.Temporary {
			names = append(names, fill.Table)
		}
	}
	return database.Value[bool](ctx, conn, "SELECT bool_and(to_regclass(name) IS NOT NULL) FROM unnest($1::text[]) name", names)
}
