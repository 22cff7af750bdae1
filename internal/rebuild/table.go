package rebuild

import (
	"context"
	"fmt"

	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// summaryTable brings the user's table to a plan's columns and rows.
type summaryTable struct {
	Job
	plan           *plan.Plan
	columns        []store.Column
	relation       uint32
	name           string
	sameDefinition bool
	// key has the positions of the columns that identify a row, if a subscriber may need them.
	key []int
	// keys selects the keys that are not held.
	keys plan.KeyTest
	// items are the WITH items under which the plan's result is read.
	items []string
	// rehash is set if a type or a collation may have changed under the index by which rows are found.
	rehash bool
}

func (t *summaryTable) write(ctx context.Context) error {
	// What the query reads through a function is known only now that it is captured.
	if err := store.RefuseCycle(ctx, t.Source, t.Definition); err != nil {
		return err
	}
	table, err := store.FindTable(ctx, t.Target, t.Summary)
	if err != nil {
		return err
	}
	var change string
	if change, t.columns, err = store.TableChange(ctx, t.Target, table, t.columns, t.sameDefinition); err != nil {
		return err
	}
	old, inPlace := table.OID, t.reshape
	switch t.name, t.relation = table.Name, table.OID; change {
	case store.TableUpdate:
		return t.update(ctx)
	case store.TableCreate:
		t.name, old, inPlace = database.Quote(t.Summary.Schema, t.Summary.Table), t.Replaces, t.create
	}
	if old == 0 {
		return inPlace(ctx)
	}
	switch can, err := store.CanBeSucceeded(ctx, t.Target, old); {
	case err != nil:
		return err
	case can:
		return t.succeed(ctx, old)
	}
	return inPlace(ctx)
}

func definitions(columns []store.Column, prefix string) []string {
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = prefix + database.Quote(column.Name) + " " + column.Type
	}
	return items
}

func (t *summaryTable) quotedColumns() []string {
	names := make([]string, len(t.columns))
	for i, column := range t.columns {
		names[i] = database.Quote(column.Name)
	}
	return names
}

func (t *summaryTable) createTable(ctx context.Context, name string) error {
	return t.Target.Do(ctx, fmt.Sprintf("CREATE TABLE %s (%s) WITH (fillfactor = 90)", name, joined(definitions(t.columns, ""))))
}

func (t *summaryTable) create(ctx context.Context) (err error) {
	var kept store.Attachments
	if t.Replaces != 0 {
		if kept, err = t.dropView(ctx); err != nil {
			return err
		}
	}
	if err := t.createTable(ctx, t.name); err != nil {
		return err
	}
	if t.relation, err = store.ClaimTable(ctx, t.Target, t.name, t.Summary.UID, true); err != nil {
		return err
	}
	return t.refill(ctx, kept)
}

// dropView makes room for the table where a view or a materialized view has its name.
func (t *summaryTable) dropView(ctx context.Context) (kept store.Attachments, err error) {
	kind, err := database.Value[string](ctx, t.Target, "SELECT CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW ' ELSE 'VIEW ' END FROM pg_class WHERE oid = $1", t.Replaces)
	if err != nil {
		return kept, err
	}
	err = t.exclusively(ctx, func() (err error) {
		if kept, err = store.Detach(ctx, t.Target, t.Replaces, t.columns); err != nil {
			return err
		}
		return t.Target.Do(ctx, "DROP "+kind+t.name)
	})
	return kept, err
}

func (t *summaryTable) reshape(ctx context.Context) error {
	var kept store.Attachments
	err := t.exclusively(ctx, func() (err error) {
		kept, err = store.Reshape(ctx, t.Target, t.Summary.UID, t.name, t.columns)
		return err
	})
	if err != nil {
		return err
	}
	return t.refill(ctx, kept)
}

func (t *summaryTable) exclusively(ctx context.Context, work func() error) error {
	return t.Target.Exclusively(ctx, func() { t.report("waiting for the readers of "+t.name, 0, 1) }, work)
}
