package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/optimizer"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Keyed is how a summary divides by its key.
type Keyed struct {
	// Type is the one in which values of the key are given.
	Type string
	// Tables has the key of each table in which the query only reads the rows of one key at a time.
	Tables []TableKey
	// DividesState is set if no state mixes keys, so that one key's deltas are right without the others'.
	DividesState bool
	// Placeholder is a name that the query does not have.
	Placeholder string

	// These are the query with a name in place of each table's condition, over the tables and over fresh rows.
	overTables, overFreshRows string
	divided                   []*algebra.Scan
}

// TableKey is the key of a table's rows.
type TableKey struct {
	Table  algebra.Table
	Number int16 // zero if the key is an expression

	sql, hole string
}

// typeObstacle says why a type cannot be that of a key.
func typeObstacle(t algebra.Type) string {
	if t.Nondeterministic {
		return "its collation is not deterministic"
	} else if !t.Comparable() || strings.HasSuffix(t.Name, "[]") {
		return "its type is " + t.Name + ", and a key has a built-in scalar type or is an enum"
	}
	return ""
}

// possibleKeys lists the columns by which the query divides.
func (c *Compiled) possibleKeys(bound *query.Query) []string {
	names := []string{}
	for i, col := range bound.Out {
		if typeObstacle(col.Type) == "" && optimizer.Divide(bound.Root, col, bound.Builder).Obstacle == "" {
			names = append(names, c.Columns[i].Name)
		}
	}
	return names
}

// findKeys lists the possible keys of a bound query. It gives its scans their keys, or refuses the summary's key.
func (c *Compiled) findKeys(bound *query.Query) (err error) {
	fault := algebra.Try(func() {
		if c.divides, c.recurses = c.possibleKeys(bound), recurses(bound.Root); c.KeyPlace > 0 {
			err = c.divide(bound)
		}
	})
	return cmp.Or(fault, err)
}

func (c *Compiled) divide(bound *query.Query) (err error) {
	col := bound.Out[c.KeyPlace-1]
	division := optimizer.Divide(bound.Root, col, bound.Builder)
	if obstacle := cmp.Or(typeObstacle(col.Type), division.Obstacle); obstacle != "" {
		advice := "no column of this query can be the key"
		if len(c.divides) > 0 {
			advice = "these columns can be the key: " + strings.Join(c.divides, ", ")
		}
		return &query.Unsupported{Reason: fmt.Sprintf("the column %s cannot be the key: %s", c.Key, obstacle), Advice: advice}
	}
	k := &Keyed{Type: plan.KeyType(col.Type), Placeholder: bound.Builder.NewName() + "_key"}
	var scans []*algebra.Scan
	algebra.Walk(bound.Root, func(n algebra.Node) {
		if scan, ok := n.(*algebra.Scan); ok {
			if scans, scan.Key = append(scans, scan), division.Keys[scan]; scan.Key != nil && len(algebra.Uses(scan.Key)) == 0 {
				scan.Key = algebra.Cast(scan.Key, col.Type)
			}
		}
	})
	k.findTables(scans, bound.Builder)
	filter := func(table algebra.Table) string {
		if at := slices.IndexFunc(k.Tables, func(t TableKey) bool { return t.Table.OID == table.OID }); at >= 0 {
			return k.Tables[at].hole
		}
		return ""
	}
	if k.overTables, err = bound.Rewritten(nil, filter); err == nil {
		k.overFreshRows, err = bound.Rewritten(store.FreshRows, filter)
	}
	c.Keyed = k
	return err
}

// findTables lists the tables all of whose scans have the same key.
func (k *Keyed) findTables(scans []*algebra.Scan, builder *algebra.Builder) {
	sql := func(scan *algebra.Scan) string {
		if scan.Key == nil {
			return ""
		}
		return plan.KeySQL(scan, func(number int16) string { return scan.Table.Columns[number] })
	}
	for i, scan := range scans {
		if scan.Key == nil {
			continue
		}
		k.divided = append(k.divided, scan)
		sameTable := func(other *algebra.Scan) bool { return other.Table.OID == scan.Table.OID }
		if slices.ContainsFunc(scans[:i], sameTable) || slices.ContainsFunc(scans, func(other *algebra.Scan) bool { return sameTable(other) && sql(other) != sql(scan) }) {
			continue
		}
		t := TableKey{Table: scan.Table, sql: sql(scan), hole: builder.NewName() + "_test"}
		if at := slices.Index(scan.Out, scan.Key.Col); at >= 0 {
			t.Number = scan.Numbers[at]
		}
		k.Tables = append(k.Tables, t)
	}
}

// checkState looks whether the optimised tree still divides above each scan. A subquery that is evaluated once for each
// distinct outer value does not, unless the key is among those values.
func (k *Keyed) checkState(root algebra.Node, key *algebra.Col, builder *algebra.Builder) {
	division := optimizer.Divide(root, key, builder)
	k.DividesState = division.Obstacle == "" && !slices.ContainsFunc(k.divided, func(scan *algebra.Scan) bool { return division.Keys[scan] == nil })
}

func (k *Keyed) narrow(sql string, test plan.KeyTest) string {
	var pairs []string
	for _, t := range slices.Backward(k.Tables) {
		pairs = append(pairs, t.hole, test.On(t.sql))
	}
	return strings.NewReplacer(pairs...).Replace(sql)
}

// OverFreshRows returns a query that gives at least the rows of some keys, and reads the fresh rows of summaries.
func (k *Keyed) OverFreshRows(test plan.KeyTest) string { return k.narrow(k.overFreshRows, test) }

// KeyQuery returns a query for those rows of some keys that are not frozen. It reads no other key's rows where it can.
func (c *Compiled) KeyQuery(test plan.KeyTest) string {
	return c.OfKeys("("+c.Keyed.narrow(c.Keyed.overTables, test)+")", test)
}

// OfKeys selects those rows of some keys that are not frozen, from a FROM item that has the query's columns.
func (c *Compiled) OfKeys(from string, test plan.KeyTest) string {
	var names []string
	for _, column := range c.Columns {
		names = append(names, database.Quote(column.Name))
	}
	sql := fmt.Sprintf("SELECT * FROM %s q(%s) WHERE %s", from, strings.Join(names, ", "), test.On(names[c.KeyPlace-1]))
	if c.Frozen.Column != "" {
		sql += " AND (" + c.Frozen.Outside(database.Quote(c.Frozen.Column)) + ")"
	}
	return sql
}

// Recurses reports whether the query has a recursion, and so may never end.
func (c *Compiled) Recurses() bool { return c.recurses }

func recurses(root algebra.Node) (found bool) {
	algebra.Walk(root, func(n algebra.Node) {
		opaque, _ := n.(*algebra.Opaque)
		_, recursive := n.(*algebra.Recursive)
		found = found || recursive || opaque != nil && opaque.Recursive
	})
	return found
}
