package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/lineage"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// judge says where the rows that were found may differ from what their sources give now.
func (a *Answer) judge(ctx context.Context, conn *database.Conn, origins []store.Origin, conditions []lineage.Condition) (err error) {
	top, fresh := origins[0], origins[0].Shown != origins[0].Name
	column := func(place int) string { return database.Quote(a.Columns[place-1]) }
	anyRow := func(test string) (bool, error) {
		return database.Value[bool](ctx, conn, fmt.Sprintf("SELECT EXISTS (%s AND (%s))", a.SQL, test), database.Unprepared)
	}
	if top.Frozen != nil && top.Frozen.Place <= len(a.Columns) {
		if a.Frozen, err = anyRow(column(top.Frozen.Place) + " < " + top.Frozen.Bound); err != nil {
			return err
		} else if a.Frozen {
			a.note("a matching row is frozen: it keeps the value that it had, and the sources are listed as they are now")
		}
	}
	if len(top.Held) > 0 && !fresh {
		var tests []string
		for _, key := range top.Held {
			held := lineage.Condition{Place: top.KeyPlace - 1}
			if key != nil {
				held.Literal = database.Literal(*key)
			}
			tests = append(tests, held.On(column(top.KeyPlace)))
			// A key that was held before it had any row is in no row.
			a.Held = a.Held || slices.Contains(conditions, held)
		}
		found, err := anyRow(strings.Join(tests, " OR "))
		if a.Held = a.Held || found; err != nil {
			return err
		} else if a.Held {
			a.note("a matching key is held: it keeps its last exact rows while its query fails; summaryctl exceptions says why")
		}
	}
	for i, o := range origins {
		if i > 0 && o.Frozen != nil {
			a.note("it reads %s, whose rows before %s are frozen; their sources are listed as they are now", o.Name, o.Frozen.Bound)
		}
		if o.AnyHeld && !fresh && (i > 0 || o.Held == nil) {
			a.note("%s has held keys, which keep their last exact rows; summaryctl exceptions lists them", o.Name)
		}
		if o.Behind && !fresh {
			a.Behind = true
			a.note("%s is behind its sources (its state is %s), so it may lack their latest changes", o.Name, o.State)
		}
	}
	return nil
}
