package inspect

import (
	"context"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/database"
)

// RowKey returns the places of columns that are unique among the query's rows and never NULL, by the sources'
// constraints as they are now. It returns none if it knows of none, or if every column can be compared anyway.
func (c *Compiled) RowKey(ctx context.Context, conn *database.Conn) ([]int, error) {
	if !c.Plan.Unique || !slices.ContainsFunc(c.out, func(col *algebra.Col) bool { return !col.Type.Equality }) {
		return nil, nil
	}
	for _, at := range c.Plan.Indexed {
		table, number := algebra.Origin(c.root, c.out[at])
		notNull, err := database.Value[bool](ctx, conn, "SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attnum = $2 AND attnotnull)", table, number)
		if err != nil || !notNull {
			return nil, err
		}
	}
	return c.Plan.Indexed, nil
}
