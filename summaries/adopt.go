package summaries

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/summaryctl/summaryctl/internal/database"
)

type materializedView struct {
	OID         uint32
	Name, Query string
}

// materializedViews lists the one with the given name, or all.
func (c *Client) materializedViews(ctx context.Context, name string) (views []materializedView, err error) {
	err = c.session(ctx, func(conn *database.Conn) error {
		return conn.Transact(ctx, func() error {
			if err := conn.Do(ctx, "SELECT set_config('search_path', $1, true)", userPath(conn)); err != nil {
				return err
			}
			// The text is printed for the search path under which it will be read.
			views, err = database.Structs[materializedView](ctx, conn, `SELECT c.oid, pg_catalog.format('%I.%I', n.nspname, c.relname), pg_catalog.pg_get_viewdef(c.oid)
				FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
				WHERE c.relkind = 'm' AND CASE $1 WHEN '' THEN true ELSE c.oid = pg_catalog.to_regclass($1) END ORDER BY 2`, name)
			return err
		})
	})
	if err == nil && name != "" && len(views) == 0 {
		err = fmt.Errorf("there is no materialized view named %s; summaryctl adopt --dry-run lists them", name)
	}
	return views, err
}

// Adopt turns the materialized view d.Name into a summary of the same name, with its indexes, grants, comments
// and the views that read it. It takes the query from the view, and only the strategy and interval from d.
func (c *Client) Adopt(ctx context.Context, d Definition) (*Plan, error) {
	views, err := c.materializedViews(ctx, d.Name)
	if err != nil || d.Name == "" {
		return nil, cmp.Or(err, errors.New("name the materialized view to adopt"))
	}
	view := views[0]
	return c.create(ctx, creation{Definition: Definition{Name: view.Name, Query: view.Query, Strategy: d.Strategy, Every: d.Every}, replaces: view.OID})
}

// Candidate is a materialized view and how it would be maintained.
type Candidate struct {
	Name string `json:"name"`
	// Plan is nil if the view cannot be adopted with this strategy, and Refusal then says why.
	Plan    *Plan  `json:"plan"`
	Refusal string `json:"refusal"`
}

// Candidates says what Adopt would make of the materialized view d.Name, or of every one if that is empty.
func (c *Client) Candidates(ctx context.Context, d Definition) ([]Candidate, error) {
	views, err := c.materializedViews(ctx, d.Name)
	candidates := []Candidate{}
	for _, view := range views {
		candidate := Candidate{Name: view.Name}
		var refusal error
		candidate.Plan, refusal = c.ExplainQuery(ctx, Definition{Name: view.Name, Query: view.Query, Strategy: d.Strategy, Every: d.Every})
		if database.Passing(refusal) {
			return nil, refusal
		} else if refusal != nil {
			candidate.Refusal = database.Explain(refusal)
		}
		candidates = append(candidates, candidate)
	}
	return candidates, err
}
