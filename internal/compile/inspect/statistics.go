package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// minRowsToEstimate is the size of a table from which the planner is asked how many rows pass a filter.
const minRowsToEstimate = 100

// describeSource completes a relation's Table with what steers a plan, and returns the statistics that it used.
func (in *inspector) describeSource(r *query.Relation) (*store.TableStatistics, error) {
	t := &r.Table
	facts, err := store.DescribeSource(in.ctx, in.conn, t.OID)
	if err != nil {
		return nil, err
	}
	known := in.statistics[t.OID]
	if known == nil {
		known = &store.TableStatistics{Rows: t.Rows, Unique: r.UniqueKeys, Distinct: map[int16]float64{}, Selectivity: map[string]float64{}}
		for _, index := range facts.Indexes {
			if known.Indexes = append(known.Indexes, index.Numbers); len(index.Options) > 0 {
				known.Sorted = append(known.Sorted, store.Index{Numbers: index.Numbers, Options: index.Options})
			}
		}
		in.statistics[t.OID] = known
	}
	// An index created since then is not used until a rebuild, but a recreated one still counts.
	keepIfPresent := func(kept *[]algebra.Index, wanted algebra.Index) {
		if at := slices.IndexFunc(facts.Indexes, func(index store.Index) bool { return algebra.Index(index).Serves(wanted) }); at >= 0 {
			wanted.Name = facts.Indexes[at].Name
			*kept = append(*kept, wanted)
		}
	}
	for _, numbers := range known.Indexes {
		keepIfPresent(&t.Indexes, algebra.Index{Numbers: numbers})
	}
	for _, index := range known.Sorted {
		keepIfPresent(&t.Sorted, algebra.Index(index))
	}
	t.Rows, t.Unique, t.Columns = known.Rows, known.Unique, map[int16]string{}
	t.Summary, t.Partitioned = facts.Summary, facts.Partitioned && !in.remote
	switch {
	case in.remote:
		t.CopiedBecause = "the summary lives in another database"
	case facts.Summary != 0:
		t.CopiedBecause = t.Name + " is a summary"
	case facts.Inherited:
		t.CopiedBecause = t.Name + " has inheritance children, which its indexes do not cover"
	}
	t.Selectivity = func(cond string) float64 {
		if _, asked := known.Selectivity[cond]; !asked {
			known.Selectivity[cond] = in.selectivity(t, cond)
		}
		return known.Selectivity[cond]
	}
	return known, nil
}

func (in *inspector) selectivity(t *algebra.Table, cond string) float64 {
	if t.Rows < minRowsToEstimate {
		return algebra.UnknownSelectivity
	}
	var columns []string
	for number, name := range t.Columns {
		columns = append(columns, name+" AS "+plan.Column(number))
	}
	slices.Sort(columns)
	explain := fmt.Sprintf("EXPLAIN (FORMAT JSON) SELECT FROM (SELECT %s FROM %s) t WHERE %s", strings.Join(columns, ", "), t.Name, cond)
	var plans []struct {
		Plan struct {
			Rows float64 `json:"Plan Rows"`
		}
	}
	if err := in.conn.Do(in.ctx, "SAVEPOINT estimate"); err != nil {
		algebra.Abort(err)
	}
	failure := scanOnce(in.ctx, in.conn, explain, &plans)
	if err := in.conn.Do(in.ctx, "ROLLBACK TO estimate; RELEASE estimate"); err != nil || database.IsTransient(failure) {
		algebra.Abort(cmp.Or(failure, err))
	}
	if len(plans) == 0 {
		return algebra.UnknownSelectivity // the planner evaluated a constant that fails
	}
	return min(plans[0].Plan.Rows/t.Rows, 1)
}
