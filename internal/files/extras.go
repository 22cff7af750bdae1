package files

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/create"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/internal/store"
)

// applyExtras undoes the indexes, policies, grants and comments that were removed from the file and runs those that it
// has, in the caller's transaction. It returns them, each with its undo statement.
func applyExtras(ctx context.Context, conn *database.Conn, file *pendingFile) ([]definitions.Extra, error) {
	if err := conn.Do(ctx, "SELECT set_config('search_path', $1, true)", strings.TrimSuffix(database.Quote(file.name.Schema)+", "+store.UserPath(conn), ", ")); err != nil {
		return nil, err
	}
	for _, old := range file.applied {
		if old.Undo == "" || slices.ContainsFunc(file.Extras, old.Same) {
			continue
		}
		// The role, the column or the index that it names may be gone.
		err := conn.Each(ctx, "SAVEPOINT undo", old.Undo)
		if database.HasCode(err, pgerrcode.UndefinedObject, pgerrcode.UndefinedColumn, pgerrcode.UndefinedTable) {
			err = conn.Do(ctx, "ROLLBACK TO undo")
		}
		if err != nil {
			return nil, err
		}
	}
	// Row security is off on a table that was made anew.
	secured, err := database.Value[bool](ctx, conn, "SELECT relrowsecurity FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass($1)", file.name.String())
	if err != nil {
		return nil, err
	}
	unchanged := secured && slices.EqualFunc(file.applied, file.Extras, definitions.Extra.Same)
	applied := slices.Clone(file.Extras)
	for i, extra := range applied {
		switch {
		case extra.Index:
			applied[i].Undo, err = ensureIndex(ctx, conn, file, extra)
		case extra.Security && unchanged:
			continue // it would block readers needlessly
		case extra.Policy:
			err = conn.Each(ctx, extra.Undo, extra.SQL)
		default:
			err = conn.Do(ctx, extra.SQL)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", extra.SQL, err)
		}
	}
	if err := store.SyncPolicies(ctx, conn, file.name.String()); err != nil {
		return nil, err
	}
	return applied, refuseHiddenRows(ctx, conn, file.action.Name)
}

// refuseHiddenRows fails if row security would hide a summary's rows from the role that has to maintain them.
func refuseHiddenRows(ctx context.Context, conn *database.Conn, table string) error {
	var hidden bool
	var role string
	err := conn.QueryRow(ctx, "SELECT pg_catalog.row_security_active($1::text), pg_catalog.quote_ident(current_user)", table).Scan(&hidden, &role)
	if err == nil && hidden {
		err = client.Errorf(client.Refused, "forced row security would hide rows of %s from %s, which maintains it; leave out FORCE, or ALTER ROLE %[2]s BYPASSRLS", table, role)
	}
	return err
}

// tableIndex is an index. Its Shape is its definition without its name.
type tableIndex struct{ Name, Drop, Shape string }

func indexesOf(ctx context.Context, conn *database.Conn, table create.TableName) ([]tableIndex, error) {
	return database.Structs[tableIndex](ctx, conn, `SELECT c.relname::text, pg_catalog.format('DROP INDEX IF EXISTS %I.%I', $1::text, c.relname),
		pg_catalog.replace(pg_catalog.pg_get_indexdef(c.oid), pg_catalog.format('INDEX %I ON ', c.relname), '')
		FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid WHERE i.indrelid = pg_catalog.to_regclass($2)
		AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conindid = c.oid AND conrelid = i.indrelid)`, table.Schema, table.String())
}

// ensureIndex creates an index from the file, and returns the statement that drops it. An equivalent existing index, as
// after adopt, is reused and not duplicated.
func ensureIndex(ctx context.Context, conn *database.Conn, file *pendingFile, extra definitions.Extra) (string, error) {
	before, err := indexesOf(ctx, conn, file.name)
	if err != nil {
		return "", err
	}
	steps := []string{"SAVEPOINT twin"}
	for _, index := range before {
		if slices.ContainsFunc(file.applied, func(old definitions.Extra) bool { return old.Same(extra) && old.Undo == index.Drop }) {
			return index.Drop, nil
		} else if index.Name == extra.IndexName {
			steps = append(steps, index.Drop)
		}
	}
	if err := conn.Each(ctx, append(steps, extra.SQL)...); err != nil {
		return "", err
	}
	after, err := indexesOf(ctx, conn, file.name)
	if err != nil {
		return "", err
	}
	at := slices.IndexFunc(after, func(index tableIndex) bool { return index.Name == extra.IndexName || !slices.Contains(before, index) })
	if at < 0 {
		return "", fmt.Errorf("it is not an index of %s; move it to a migration", file.action.Name)
	}
	if twin := slices.IndexFunc(before, func(index tableIndex) bool { return index.Shape == after[at].Shape }); twin >= 0 && extra.IndexName == "" {
		return before[twin].Drop, conn.Do(ctx, "ROLLBACK TO twin")
	}
	return after[at].Drop, nil
}
