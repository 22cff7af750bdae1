package rebuild

import (
	"context"
	"fmt"
	"slices"
	"time"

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
}

func (t *summaryTable) write(ctx context.Context) error {
	names, err := database.Values[string](ctx, t.Target, "SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = $1 AND relkind = 'r'", t.relation)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return t.create(ctx)
	}
	t.name = names[0]
	present, err := store.Columns(ctx, t.Target, t.name)
	if err != nil {
		return err
	}
	if t.sameDefinition && len(present) == len(t.columns) {
		// A column that the user renamed keeps its name.
		t.columns = slices.Clone(t.columns)
		for i, column := range present {
			t.columns[i].Name = column.Name
		}
	}
	if !slices.Equal(present, t.columns) {
		return t.reshape(ctx, present)
	}
	if err := t.Target.Do(ctx, t.createView()); err != nil {
		return err
	}
	if err := t.index(ctx); err != nil {
		return err
	}
	return writeDifference(ctx, t.Target, t.plan)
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

func (t *summaryTable) create(ctx context.Context) (err error) {
	t.name = database.Quote(t.Summary.Schema, t.Summary.Table)
	var kept attachments
	if t.Replaces != 0 {
		if kept, err = t.takeOver(ctx); err != nil {
			return err
		}
	}
	if err := t.Target.Do(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", t.name, joined(definitions(t.columns, "")))); err != nil {
		return err
	}
	err = t.Target.QueryRow(ctx, "SELECT r::oid, summaryctl_private.claim(r) FROM to_regclass($1) r", t.name).Scan(&t.relation, nil)
	if err != nil {
		return err
	}
	return t.refill(ctx, kept)
}

func (t *summaryTable) takeOver(ctx context.Context) (attachments, error) {
	// LOCK does not take a materialized view; this takes the same lock and changes nothing.
	if err := t.lock(ctx, "ALTER MATERIALIZED VIEW "+t.name+" SET SCHEMA "+database.Quote(t.Summary.Schema)); err != nil {
		return attachments{}, err
	}
	kept, err := saveAttachments(ctx, t.Target, t.Replaces, nil, t.columns)
	if err != nil {
		return kept, err
	}
	return kept, t.Target.Each(ctx, append(kept.drop, "DROP MATERIALIZED VIEW "+t.name)...)
}

// reshape keeps the table and the longest run of its columns that can stay. PostgreSQL can only append a
// column, so any that has to move is dropped and added again, and what hung on it is put back.
func (t *summaryTable) reshape(ctx context.Context, present []store.Column) error {
	if err := t.lock(ctx, "LOCK TABLE "+t.name+" IN ACCESS EXCLUSIVE MODE"); err != nil {
		return err
	}
	if err := t.Target.Do(ctx, "SELECT summaryctl_private.remove_builds($1::text::uuid, NULL)", t.Summary.UID); err != nil {
		return err
	}
	added, dropped := t.columns, []string{}
	var changes []string
	for _, column := range present {
		if len(added) > 0 && column == added[0] {
			added = added[1:]
		} else {
			dropped, changes = append(dropped, column.Name), append(changes, "DROP COLUMN "+database.Quote(column.Name))
		}
	}
	kept, err := saveAttachments(ctx, t.Target, t.relation, dropped, t.columns)
	if err != nil {
		return err
	}
	alter := "ALTER TABLE " + t.name + " " + joined(append(changes, definitions(added, "ADD COLUMN ")...))
	if err := t.Target.Each(ctx, append(kept.drop, alter, "DELETE FROM "+t.name)...); err != nil {
		return fmt.Errorf("change the columns of %s: %w", t.name, err)
	}
	return t.refill(ctx, kept)
}

// lock runs a statement that shuts readers out, without making them queue behind it for long.
func (t *summaryTable) lock(ctx context.Context, statement string) error {
	for {
		err := t.Target.Each(ctx, "SAVEPOINT polite; SET LOCAL lock_timeout = '200ms'", statement, "SET LOCAL lock_timeout = 0; RELEASE polite")
		if !database.HasCode(err, "55P03") {
			return err
		}
		t.report("waiting for the readers of "+t.name, 0, 1)
		if err := t.Target.Do(ctx, "ROLLBACK TO polite"); err != nil {
			return err
		}
		if err := database.Sleep(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
}
