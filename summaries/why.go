package summaries

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/why"
)

// Rows is a selection from a table.
type Rows struct {
	// Name has the schema.
	Name    string   `json:"name"`
	Count   int64    `json:"count"`
	Columns []string `json:"columns"`
	// Rows are the first few, with each value as text, or nil for NULL.
	Rows []map[string]*string `json:"rows"`
	// SQL is a SELECT of them all.
	SQL string `json:"sql"`
	// Exact is false where the selection could not be narrowed, and may have rows that contribute nothing.
	Exact bool `json:"exact"`
}

// Lineage is some rows of a summary, and the source rows that make them up.
type Lineage struct {
	Rows
	// Frozen, Held and Behind say why the summary's rows may differ from what the sources give now.
	Frozen  bool     `json:"frozen"`
	Held    bool     `json:"held"`
	Behind  bool     `json:"behind"`
	Sources []Rows   `json:"sources"`
	Notes   []string `json:"notes"`
}

// Why finds the rows of a summary that have some values, by column name, and the rows of the tables under it that they
// are made from. A nil value is NULL. It returns at most limit rows of each table, and reads with the rights and policies
// of the role that connects.
func (c *Client) Why(ctx context.Context, name string, values map[string]*string, limit int) (*Lineage, error) {
	a, err := why.Asker{Client: c.inner}.Why(ctx, name, values, limit)
	if err != nil {
		return nil, classify(err)
	}
	return &Lineage{Rows(a.Rows), a.Frozen, a.Held, a.Behind, converted(a.Sources, func(r why.Rows) Rows { return Rows(r) }), a.Notes}, nil
}
