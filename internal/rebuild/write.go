package rebuild

import (
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// update brings a table that has the right columns to the plan's result.
func (t *summaryTable) update(ctx context.Context) error {
	if err := t.createView(ctx); err != nil {
		return err
	}
	if err := t.index(ctx); err != nil {
		return err
	}
	removal, addition, err := store.KeyStatements(ctx, t.Target, t.relation, t.keyColumns())
	if err == nil && len(removal) > 0 {
		err = t.exclusively(ctx, func() error { return t.Target.Each(ctx, removal...) })
	}
	if err == nil {
		err = writeDifference(ctx, t.Target, t.plan, t.keys, t.items)
	}
	if err != nil || len(addition) == 0 {
		return err
	}
	return t.exclusively(ctx, func() error { return t.addKey(ctx, addition) })
}

func (t *summaryTable) keyColumns() (names []string) {
	for _, at := range t.key {
		names = append(names, t.columns[at].Name)
	}
	return names
}

// identifyRows gives a table that nobody else can read yet the key that a subscriber needs, if there is one.
func (t *summaryTable) identifyRows(ctx context.Context, table uint32) error {
	_, addition, err := store.KeyStatements(ctx, t.Target, table, t.keyColumns())
	if err != nil {
		return err
	}
	return t.addKey(ctx, addition)
}

// addKey skips the key if frozen rows, or values too long for an index, prevent it.
func (t *summaryTable) addKey(ctx context.Context, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	err := t.Target.Each(ctx, slices.Concat([]string{"SAVEPOINT key"}, statements, []string{"RELEASE key"})...)
	if database.InClass(err, pgerrcode.IsIntegrityConstraintViolation, pgerrcode.IsProgramLimitExceeded) {
		return t.Target.Do(ctx, "ROLLBACK TO key; RELEASE key")
	}
	return err
}

// writeDifference changes only the rows that differ. A swapped table would read as empty to an older snapshot.
func writeDifference(ctx context.Context, conn *database.Conn, p *plan.Plan, keys plan.KeyTest, items []string) error {
	var missing int64
	if err := conn.QueryRow(ctx, p.Write(items, p.Difference(p.Result, keys)), pgx.QueryExecModeExec).Scan(&missing); err != nil {
		return planFailed{err}
	}
	if missing > 0 {
		return errors.New("the table's index does not find rows that the table has; REINDEX the table")
	}
	return nil
}

// refill writes all rows into a table that has none but frozen ones, and puts back what was attached to it.
func (t *summaryTable) refill(ctx context.Context, kept store.Attachments) error {
	if err := t.createView(ctx); err != nil {
		return err
	}
	if err := runPlan(ctx, t.Target, "INSERT INTO "+t.name+" "+with(t.items, t.plan.Rows())); err != nil {
		return err
	}
	if err := t.index(ctx); err != nil {
		return err
	}
	if err := t.identifyRows(ctx, t.relation); err != nil {
		return err
	}
	if err := kept.Restore(ctx, t.Target); err != nil {
		return err
	}
	return t.Target.Do(ctx, "SET LOCAL default_statistics_target = 10; ANALYZE "+t.name)
}

func (t *summaryTable) exists(ctx context.Context, relation string) (bool, error) {
	return database.Value[bool](ctx, t.Target, "SELECT to_regclass($1) IS NOT NULL", relation)
}

func (t *summaryTable) createView(ctx context.Context) error {
	if exists, err := t.exists(ctx, t.plan.View); err != nil || exists {
		return err
	}
	frozen, err := store.FrozenCondition(ctx, t.Target, t.Summary.UID)
	if err != nil {
		return err
	}
	return t.Target.Do(ctx, fmt.Sprintf("CREATE VIEW %s (%s) AS SELECT %s FROM ONLY %s WHERE (%s) IS NOT TRUE", t.plan.View,
		joined(append(slices.Clone(t.plan.Columns), "tid")), joined(append(t.quotedColumns(), "ctid")), t.name, frozen))
}

// indexName tells whether the index by which rows are found still fits the plan.
func indexName(uid string, p *plan.Plan) string {
	return fmt.Sprintf("summaryctl_%x", md5.Sum([]byte(uid+p.IndexKey(p.Columns))))
}

func (t *summaryTable) index(ctx context.Context) error {
	name := indexName(t.Summary.UID, t.plan)
	found, err := database.Values[string](ctx, t.Target, `SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_index
		JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = $1 AND relname = $2`, t.relation, name)
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		return t.Target.Do(ctx, fmt.Sprintf("CREATE INDEX %s ON %s ((%s))", name, t.name, t.plan.IndexKey(t.quotedColumns())))
	case t.rehash && t.plan.HashCanChange():
		return t.exclusively(ctx, func() error { return t.Target.Do(ctx, "REINDEX INDEX "+found[0]) })
	}
	return nil
}

// removeEarlierBuilds runs after the commit, because dropping an index blocks readers. What it cannot lock is dropped
// later.
func (j Job) removeEarlierBuilds(ctx context.Context, p *plan.Plan) {
	_ = j.Target.WithLockTimeout(ctx, 100*time.Millisecond, func() error {
		return store.RemoveEarlierBuilds(ctx, j.Target, j.Summary.UID, p.Build, indexName(j.Summary.UID, p))
	})
}
