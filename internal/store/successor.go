package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/summaryctl/summaryctl/internal/database"
)

// CanBeSucceeded reports whether a new table can replace a relation without losing anything attached to it.
func CanBeSucceeded(ctx context.Context, conn *database.Conn, relation uint32) (bool, error) {
	return database.Value[bool](ctx, conn, "SELECT summaryctl_private.can_be_succeeded($1::oid)", relation)
}

// StageFrozen adds a summary's frozen rows, if it has any, to a table with these columns.
func StageFrozen(ctx context.Context, conn *database.Conn, uid string, relation uint32, columns []Column, table string) error {
	names, types := columnArrays(columns)
	saved, err := conn.Exec(ctx, `SELECT summaryctl_private.save_frozen(uid, $2::oid, $3::text[]::name[], $4, jsonb_build_object('search_path', current_setting('search_path')))
		FROM summaryctl_private.bound_of($1::text::uuid) WHERE uid IS NOT NULL`, uid, relation, names, types)
	if err != nil || saved.RowsAffected() == 0 {
		return err
	}
	return conn.Do(ctx, "INSERT INTO "+table+" TABLE pg_temp.summaryctl_frozen; DROP TABLE pg_temp.summaryctl_frozen")
}

// HasNullInStrictDomain reports whether some rows have NULL where a table's column is of a domain that rejects it.
func HasNullInStrictDomain(ctx context.Context, conn *database.Conn, table, rows string) (bool, error) {
	columns, err := database.Value[string](ctx, conn, `SELECT COALESCE(string_agg(quote_ident(attname), ', '), '0') FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
		WHERE attrelid = $1::text::regclass AND CASE WHEN typtype = 'd' THEN summaryctl_private.rejects_null(t.oid) END`, table)
	if err != nil {
		return false, err
	}
	return database.Value[bool](ctx, conn, fmt.Sprintf("SELECT EXISTS (SELECT FROM %s WHERE num_nulls(%s) > 0)", rows, columns))
}

// UseExactText sets output formats so that every value round-trips through text, until the returned function is called.
func UseExactText(ctx context.Context, conn *database.Conn) (restore func() error, err error) {
	const swap = "SELECT summaryctl_private.swap_settings($1)"
	earlier, err := database.Value[json.RawMessage](ctx, conn, swap,
		map[string]string{"extra_float_digits": "3", "DateStyle": "ISO", "IntervalStyle": "postgres", "xmloption": "content", "array_nulls": "on"})
	return func() error { return conn.Do(ctx, swap, earlier) }, err
}

// Successor is a table that is ready to take a relation's place.
type Successor struct {
	OID     uint32
	old     uint32
	renames json.RawMessage
}

// PrepareSuccessor gives a table that has its rows the indexes and constraints of the relation that it will replace.
func PrepareSuccessor(ctx context.Context, conn *database.Conn, old uint32, table string) (s Successor, err error) {
	s.old = old
	err = conn.QueryRow(ctx, `SELECT t::oid, summaryctl_private.prepare_successor($1::oid, t, current_setting('search_path')), summaryctl_private.make_private(t)
		FROM to_regclass($2) t`, old, table).Scan(&s.OID, &s.renames, nil)
	return s, err
}

// SwapIn drops the relation, gives the table its name and makes it a summary's.
func (s Successor) SwapIn(ctx context.Context, conn *database.Conn, uid string) (a Attachments, err error) {
	a.steps, err = database.Value[json.RawMessage](ctx, conn, "SELECT summaryctl_private.swap_in($1::text::uuid, $2::oid, $3::oid, $4)", uid, s.old, s.OID, s.renames)
	return a, err
}
