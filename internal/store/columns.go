package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Column is a column of a summary table.
type Column struct {
	Name string
	Type string // with its modifiers and collation
}

// Columns lists a relation's columns.
func Columns(ctx context.Context, conn *database.Conn, relation string) ([]Column, error) {
	return database.Structs[Column](ctx, conn,
		`SELECT c.name::text, c.type FROM summaryctl_private.columns_of($1::text::regclass) o, unnest(o.names, o.types) c(name, type)`, relation)
}

// Forbidden says that the role lacks a privilege that a summary needs.
type Forbidden struct{ Reason string }

func (e *Forbidden) Error() string { return e.Reason }
