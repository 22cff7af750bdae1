package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Watched is a catalog row that a plan depends on.
type Watched struct {
	Class string `json:"class"`
	ID    uint32 `json:"id"`
}

// Column is a column of a summary table.
type Column struct {
	Name string
	Type string // with its modifiers and collation
}

// Columns lists a relation's columns.
func Columns(ctx context.Context, conn *database.Conn, relation string) ([]Column, error) {
	return database.Structs[Column](ctx, conn, `SELECT a.attname::text, format_type(a.atttypid, a.atttypmod) ||
		CASE WHEN a.attcollation NOT IN (0, t.typcollation) THEN ' COLLATE ' || a.attcollation::regcollation::text ELSE '' END
		FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
		WHERE a.attrelid = $1::text::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`, relation)
}

// Forbidden says that the role lacks a privilege that a summary needs.
type Forbidden struct{ Reason string }

func (e *Forbidden) Error() string { return e.Reason }
