package create

import (
	"context"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// TakeOver says which plain table with a new summary's name may become that summary's, as when an ORM has loaded it
// from a schema file. The table keeps its indexes and grants.
type TakeOver int

// The kinds of table that may be taken over.
const (
	TakeOverNothing TakeOver = iota
	TakeOverEmpty
	TakeOverRows
)

func (t TakeOver) check(ctx context.Context, conn *database.Conn, table string, columns []store.Column) error {
	var present, wanted []string
	var hasRows, entangled bool
	err := conn.QueryRow(ctx, `SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
		EXISTS (TABLE `+table+`), relispartition OR relhassubclass OR relpersistence <> 'p' OR EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid)
		OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'summaryctl_guard')
		FROM pg_class c WHERE oid = $1::text::regclass`, table).Scan(&present, &hasRows, &entangled)
	for _, column := range columns {
		wanted = append(wanted, column.Name)
	}
	slices.Sort(present)
	slices.Sort(wanted)
	switch {
	case err != nil:
		return err
	case !slices.Equal(present, wanted):
		return client.Errorf(client.AlreadyExists, "%s already exists, with the columns (%s) where the query has (%s); choose another name, or drop it first",
			table, strings.Join(present, ", "), strings.Join(wanted, ", "))
	case entangled:
		return client.Errorf(client.AlreadyExists, "%s already exists, and cannot be taken over, since it is unlogged, a parent, a partition, the target of a foreign key "+
			"or another database's summary; choose another name, or drop it first", table)
	case hasRows && t != TakeOverRows:
		return client.Errorf(client.AlreadyExists, "%s already exists and has rows; add --take-over to replace them with the query's, or choose another name", table)
	}
	return nil
}

// claim checks the table once more, now that nobody else can write to it, and makes it the summary's.
func (t TakeOver) claim(ctx context.Context, s store.Sessions, summary store.Summary, table string, columns []store.Column, waiting func()) error {
	return s.Target.WithLockRetry(ctx, waiting, func() error {
		if err := store.LockTable(ctx, s.Target, table, "ACCESS EXCLUSIVE"); err != nil {
			return err
		}
		if err := t.check(ctx, s.Target, table, columns); err != nil {
			return err
		}
		if _, err := store.ClaimTable(ctx, s.Target, table, summary.UID, false); err != nil || s.Remote() {
			return err
		}
		return store.RefuseCycle(ctx, s.Source, summary.Definition)
	})
}
