package apply

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"strings"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Culprit is a new row that makes the plan fail.
type Culprit struct {
	Input  plan.Input
	Values []*string
}

// mostCulprits limits the search, which runs the plan about twenty times for each row that it finds.
const mostCulprits = 5

// Culprits finds the pending rows that make the plan fail, by bisection. It has the same requirements as OpenBacklog. It
// does not find a failure caused by a deletion, or by a combination of rows from two sources.
func Culprits(ctx context.Context, s store.Sessions, summary store.Summary) ([]Culprit, error) {
	var r *run
	b, err := openBacklog(ctx, s, summary, nil, true)
	if err == nil {
		defer b.Close()
		r, err = b.next(ctx)
	}
	if _, gap := errors.AsType[Gap](err); gap {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var found []Culprit
	var trouble error
	for i, in := range r.Plan.Inputs {
		stage := r.inputs[i].stage
		if stage == "" {
			continue
		}
		added := fmt.Sprintf("FROM %s WHERE w > 0 ORDER BY ctid", stage)
		failsWith := func(rows int) bool {
			err := r.conn.Each(ctx, "SAVEPOINT trial", fmt.Sprintf("DELETE FROM %s WHERE ctid IN (SELECT ctid %s OFFSET %d)", stage, added, rows))
			if err == nil {
				err = r.apply(ctx, true)
			}
			if undo := r.conn.Do(ctx, "ROLLBACK TO trial; RELEASE trial"); undo != nil {
				trouble = undo
			}
			// A plan that reads its sources sees the rows that the trial leaves out, and may then miss some in the summary.
			return err != nil && !errors.Is(err, ErrRowsMissing)
		}
		count, err := database.Value[int](ctx, r.conn, "SELECT count(*) FROM "+stage+" WHERE w > 0")
		if err != nil {
			return nil, err
		}
		var values []string
		for _, number := range builds.CapturedColumns(in) {
			values = append(values, "left("+plan.Column(number)+"::text, 200)")
		}
		for ; len(found) < mostCulprits && trouble == nil && failsWith(count) && !failsWith(0); count-- {
			culprit := Culprit{Input: in}
			err := r.conn.QueryRow(ctx, fmt.Sprintf("DELETE FROM %s WHERE ctid = (SELECT ctid %s OFFSET $1 LIMIT 1) RETURNING ARRAY[%s]::text[]",
				stage, added, strings.Join(values, ", ")), sort.Search(count, failsWith)-1).Scan(&culprit.Values)
			if err != nil {
				return nil, err
			}
			found = append(found, culprit)
		}
	}
	return found, trouble
}
