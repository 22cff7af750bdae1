package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Origin is what any reader of a summary may know of how its rows come about.
type Origin struct {
	Name string
	// Shown is the relation that was asked for: the table, or a view of its fresh rows.
	Shown  string
	Target string
	// Relations are its table and its fresh view.
	Relations []uint32
	Settings  map[string]string
	// Query is as PostgreSQL prints it, and empty if something that it reads was dropped.
	Query string
	// InFunctions has the schema and the name of each table that its functions may read.
	InFunctions [][2]string `json:"in_functions"`
	State       string
	Behind      bool
	Frozen      *struct {
		Place int // from 1
		Bound string
	}
	KeyPlace int  `json:"key_place"`
	AnyHeld  bool `json:"any_held"`
	// Held is nil if the reader may not know which keys are.
	Held []*string
}

// Origins describes a summary and then those beneath it. The session's role needs only SELECT on the summary.
func Origins(ctx context.Context, conn *database.Conn, name string) ([]Origin, error) {
	present, err := database.Value[bool](ctx, conn, "SELECT to_regproc('summaryctl.read_summary') IS NOT NULL")
	if err == nil && !present {
		err = Check(ctx, conn)
	}
	if err != nil {
		return nil, err
	}
	return database.Value[[]Origin](ctx, conn, "SELECT summaryctl.read_summary($1, $2)", name, conn.UserPath)
}
