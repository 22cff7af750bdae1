package rebuild

import (
	"cmp"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
)

// writeDifference changes only the rows that differ. A swapped table would read as empty to an older snapshot.
func writeDifference(ctx context.Context, conn *database.Conn, p *plan.Plan) error {
	const difference = "pg_temp.summaryctl_difference"
	err := conn.Each(ctx, "CREATE TEMP TABLE "+difference+" AS "+p.Difference(p.Result), "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off")
	if err != nil {
		return err
	}
	var missing int64
	if err := conn.QueryRow(ctx, p.Write("TABLE "+difference, false), pgx.QueryExecModeExec).Scan(&missing); err != nil {
		return err
	}
	if missing > 0 {
		return errors.New("the table's index does not find rows that the table has; REINDEX the table")
	}
	return conn.Do(ctx, "SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL enable_bitmapscan TO DEFAULT; DROP TABLE "+difference)
}

func (t *summaryTable) createView() string {
	return fmt.Sprintf("CREATE VIEW %s (%s) AS SELECT %s FROM ONLY %s", t.plan.View,
		joined(append(slices.Clone(t.plan.Columns), "tid")), joined(append(t.quotedColumns(), "ctid")), t.name)
}

// refill writes all rows into an empty table, and puts back what was attached to it.
func (t *summaryTable) refill(ctx context.Context, kept attachments) error {
	if err := t.Target.Each(ctx, t.createView(), "INSERT INTO "+t.name+" "+t.plan.Rows(t.plan.Result)); err != nil {
		return err
	}
	if err := t.index(ctx); err != nil {
		return err
	}
	if err := kept.restore(ctx, t.Target); err != nil {
		return err
	}
	return t.Target.Do(ctx, "ANALYZE "+t.name)
}

// indexName tells whether the index by which rows are found still fits the plan.
func indexName(uid string, p *plan.Plan) string {
	return fmt.Sprintf("summaryctl_%x", md5.Sum([]byte(uid+p.IndexKey(p.Columns))))
}

func (t *summaryTable) index(ctx context.Context) error {
	return t.Target.Do(ctx, fmt.Sprintf("CREATE INDEX IF NOT EXISTS %s ON %s ((%s))",
		indexName(t.Summary.UID, t.plan), t.name, t.plan.IndexKey(t.quotedColumns())))
}

// sweep drops the state and the index of earlier builds. It comes after the commit because dropping an index
// shuts readers out, and a dump may hold the state. What it cannot lock now goes with a later sweep.
func (j Job) sweep(ctx context.Context, p *plan.Plan) {
	_ = j.Target.Within(ctx, 200*time.Millisecond, func() error {
		stale, err := database.Values[string](ctx, j.Target, `SELECT 'DROP INDEX ' || c.oid::regclass FROM summaryctl_private.positions p
			JOIN pg_index i ON i.indrelid = p.relation JOIN pg_class c ON c.oid = i.indexrelid
			WHERE p.uid = $1::text::uuid AND c.relname ~ '^summaryctl_[0-9a-f]{32}$' AND c.relname <> $2`, j.Summary.UID, indexName(j.Summary.UID, p))
		if err == nil {
			err = j.Target.Do(ctx, "SELECT summaryctl_private.remove_builds($1::text::uuid, $2)", j.Summary.UID, p.Build)
		}
		return cmp.Or(err, j.Target.Each(ctx, stale...))
	})
}
