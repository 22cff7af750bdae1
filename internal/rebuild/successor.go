package rebuild

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// staged is the table that holds a successor's rows until they are loaded.
const staged = "pg_temp.summaryctl_result"

// succeed fills and indexes a successor for a relation, and blocks readers only to swap the two.
func (t *summaryTable) succeed(ctx context.Context, old uint32) error {
	conn := t.Target
	schema, err := database.Value[string](ctx, conn, "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = $1", old)
	if err != nil {
		return err
	}
	successor := schema + ".summaryctl_next_" + strings.ReplaceAll(t.Summary.UID, "-", "")
	if err := t.stage(ctx, old); err != nil {
		return err
	}
	if err := t.createTable(ctx, successor); err != nil {
		return err
	}
	if err := t.load(ctx, successor); err != nil {
		return err
	}
	index := indexName(t.Summary.UID, t.plan)
	err = conn.Each(ctx, "DROP TABLE "+staged, fmt.Sprintf("CREATE INDEX %s_next ON %s ((%s))", index, successor, t.plan.IndexKey(t.quotedColumns())))
	if err != nil {
		return err
	}
	prepared, err := store.PrepareSuccessor(ctx, conn, old, successor)
	if err == nil {
		err = t.identifyRows(ctx, prepared.OID)
	}
	if err == nil {
		err = conn.Do(ctx, "SET LOCAL default_statistics_target = 10; ANALYZE "+successor)
	}
	if err != nil {
		return err
	}
	t.relation = prepared.OID
	return t.exclusively(ctx, func() error {
		kept, err := prepared.SwapIn(ctx, conn, t.Summary.UID)
		if err == nil {
			err = conn.Do(ctx, fmt.Sprintf("ALTER INDEX %s.%s_next RENAME TO %[2]s", schema, index))
		}
		if err == nil {
			err = t.createView(ctx)
		}
		if err != nil {
			return err
		}
		return kept.Restore(ctx, conn)
	})
}

// stage computes the table's rows, the frozen ones among them.
func (t *summaryTable) stage(ctx context.Context, old uint32) error {
	create := fmt.Sprintf("CREATE TEMP TABLE %s (%s) AS %s", staged, joined(t.quotedColumns()), with(t.items, t.plan.Rows()))
	if err := runPlan(ctx, t.Target, create); err != nil {
		return err
	}
	return store.StageFrozen(ctx, t.Target, t.Summary.UID, old, t.columns, staged)
}

// load copies the staged rows with COPY FREEZE. Inserted rows would be invisible to a snapshot that is older than this
// transaction, which would then see an empty table.
func (t *summaryTable) load(ctx context.Context, table string) error {
	conn := t.Target
	// COPY would check a domain's NOT NULL, which an outer join may not meet.
	if slices.ContainsFunc(t.plan.Domains, func(domain string) bool { return domain != "" }) {
		if padded, err := store.HasNullInStrictDomain(ctx, conn, table, staged); err != nil {
			return err
		} else if padded {
			return conn.Do(ctx, "INSERT INTO "+table+" TABLE "+staged)
		}
	}
	restore, err := store.UseExactText(ctx, conn)
	if err != nil {
		return err
	}
	var rows changes.Spool
	defer rows.Close()
	encoding := "ENCODING " + database.Literal(conn.PgConn().ParameterStatus("server_encoding"))
	if _, err := conn.PgConn().CopyTo(ctx, &rows, "COPY "+staged+" TO STDOUT ("+encoding+")"); err != nil {
		return err
	}
	if _, err := conn.PgConn().CopyFrom(ctx, rows.Reader(), "COPY "+table+" FROM STDIN (FREEZE, "+encoding+")"); err != nil {
		return err
	}
	return restore()
}
