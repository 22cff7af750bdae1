package rebuild

import (
	"context"
	"slices"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// compile makes the plan that current statistics favour, unless that would needlessly replace state tables that
// subscriptions and grants refer to by name.
func (j Job) compile(ctx context.Context, d store.Definition, position store.Position, earlier *builds.Build) (*inspect.Compiled, error) {
	c, err := inspect.Compile(ctx, j.Source, d, position.Build)
	switch {
	case err != nil:
		return nil, err
	case j.planFailure != nil:
		err = c.RunQuery(position.Build, "Run the query for each batch and write the difference")
		// A plan may compute a value that the query never needs, so an error in the data is no fault of the compiler's.
		if inspect.IsRejected(j.planFailure) {
			c.Plan.Faults = []string{"PostgreSQL rejects its plan with SQLSTATE " + database.Code(j.planFailure)}
		}
		return c, err
	case position.Definition != c.ID || earlier == nil || earlier.RunsQuery || earlier.Plan.Shape == c.Plan.Shape:
		return c, nil
	}
	published, err := store.StateIsPublished(ctx, j.Target)
	if err != nil || !published && !j.KeepTables && earlier.Frozen == c.Frozen {
		return c, err
	}
	as, err := inspect.Recompile(ctx, j.Source, d, position.Build, earlier.Statistics)
	if err != nil || as.Plan.Shape == earlier.Plan.Shape {
		return as, err
	}
	return c, nil
}

// chooseTables keeps the earlier build's tables if they still fit, so that a rebuild renames no table and drops none
// during a pg_dump. Otherwise it gives the plan new ones.
func (j Job) chooseTables(ctx context.Context, c *inspect.Compiled, earlier *builds.Build, sameDefinition bool) (refill bool, err error) {
	if sameDefinition && earlier != nil && earlier.Plan.Shape == c.Plan.Shape {
		c.Plan.View = earlier.Plan.View
		if refill, err = builds.HasState(ctx, j.Target, c.Plan); err == nil && refill {
			refill, err = j.hasColumns(ctx, c.Columns)
		}
	}
	if err != nil || refill && earlier.Frozen == c.Frozen {
		return refill, err
	}
	number, err := store.NewBuildID(ctx, j.Target)
	if err != nil {
		return false, err
	}
	if !refill {
		return false, c.Renumber(number)
	}
	// The view leaves out the frozen rows, and replacing it would shut out the readers of a fresh view.
	c.Plan.View = plan.ViewName(c.Plan.Build, number)
	return true, nil
}

// hasColumns reports whether the summary's table has columns of these types. Changing them drops its state.
func (j Job) hasColumns(ctx context.Context, wanted []store.Column) (bool, error) {
	table, err := store.FindTable(ctx, j.Target, j.Summary)
	if err != nil || table.OID == 0 {
		return false, err
	}
	present, err := store.Columns(ctx, j.Target, table.Name)
	return slices.EqualFunc(present, wanted, func(a, b store.Column) bool { return a.Type == b.Type }), err
}
