package apply

import (
	"context"
	"fmt"
	"sort"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
)

// Culprit is a new row that makes the plan fail.
type Culprit struct {
	Input  plan.Input
	Values []*string
}

// mostCulprits bounds the search, which runs the plan some twenty times for each.
const mostCulprits = 5

// Culprits finds the staged rows that make the plan fail, by halving. It changes what is staged, so the
// transaction has to be rolled back. A failure that takes a deletion, or rows of two sources, is not found.
func (r *Run) Culprits(ctx context.Context) ([]Culprit, error) {
	var found []Culprit
	var trouble error
	for _, in := range r.Build.Plan.Inputs {
		added := fmt.Sprintf("FROM %s WHERE w > 0 ORDER BY ctid", in.Stage)
		failsWith := func(rows int) bool {
			err := r.conn.Each(ctx, "SAVEPOINT trial", fmt.Sprintf("DELETE FROM %s WHERE ctid IN (SELECT ctid %s OFFSET %d)", in.Stage, added, rows))
			if err == nil {
				err = r.Steps(ctx)
			}
			if undo := r.conn.Do(ctx, "ROLLBACK TO trial; RELEASE trial"); undo != nil {
				trouble = undo
			}
			return err != nil
		}
		count, err := database.Value[int](ctx, r.conn, "SELECT count(*) FROM "+in.Stage+" WHERE w > 0")
		if err != nil {
			return nil, err
		}
		values := make([]string, len(in.Numbers))
		for i, number := range in.Numbers {
			values[i] = "left(" + plan.Column(number) + "::text, 200)"
		}
		for ; len(found) < mostCulprits && trouble == nil && failsWith(count) && !failsWith(0); count-- {
			culprit := Culprit{Input: in}
			err := r.conn.QueryRow(ctx, fmt.Sprintf("DELETE FROM %s WHERE ctid = (SELECT ctid %s OFFSET $1 LIMIT 1) RETURNING ARRAY[%s]::text[]",
				in.Stage, added, strings.Join(values, ", ")), sort.Search(count, failsWith)-1).Scan(&culprit.Values)
			if err != nil {
				return nil, err
			}
			found = append(found, culprit)
		}
	}
	return found, trouble
}
