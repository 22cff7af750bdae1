package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// KeyTest returns a condition on a key, given the key's SQL. Nil stands for all keys.
type KeyTest func(key string) string

// On returns the condition.
func (t KeyTest) On(key string) string {
	if t == nil {
		return "true"
	}
	return "(" + t("("+key+")") + ")"
}

// Keys says which keys a statement covers. To the operators above a scan, the source has no rows for the others.
type Keys struct {
	Covered KeyTest
	Move    *Move
}

// Move changes the keys that are covered. A key that leaves has its rows retracted from the state, and keeps those in
// the summary. A key that comes has all its rows inserted, and they replace those in the summary.
type Move struct {
	Before, Leaving, Coming KeyTest
	// Rows has a query for each input that has keys. It gives at least the rows of those that leave or come.
	Rows []string
}

// KeySQL prints the key of a scan, given the name of each of its columns.
func KeySQL(scan *algebra.Scan, name func(number int16) string) string {
	names := algebra.Substitution{}
	for i, col := range scan.Out {
		names[col] = (&algebra.Col{Name: name(scan.Numbers[i])}).Expr()
	}
	return names.One(scan.Key).String()
}

// coveredName is the relation with the input's rows whose key is covered.
func (in Input) coveredName(key string) string {
	return fmt.Sprintf("%s_key_%d", in.Name, slices.Index(in.Keys, key)+1)
}

// Items returns the WITH items through which a plan reads the input's rows.
func (in Input) Items(rows string, covered KeyTest) []string {
	items := []string{in.Name + " AS NOT MATERIALIZED (" + rows + ")"}
	for _, key := range in.Keys {
		items = append(items, in.coveredName(key)+" AS NOT MATERIALIZED (SELECT * FROM "+in.Name+" WHERE "+covered.On(key)+")")
	}
	return items
}

// narrow returns the delta of a scan that has a key, given its select list and the place of its input.
func (k Keys) narrow(changes func(where string) string, columns []string, out algebra.Cols, at int, key string) delta {
	if k.Move == nil && k.Covered == nil {
		return delta{sql: changes("")}
	} else if k.Move == nil {
		// OFFSET 0 keeps every expression off the other keys' rows.
		return delta{sql: changes(" WHERE " + k.Covered.On(key) + " OFFSET 0")}
	}
	rows := func(weight string, test KeyTest) string {
		return "SELECT " + list(columns, weight) + " FROM " + subquery(k.Move.Rows[at]) + " WHERE " + test.On(key)
	}
	// What a key had before the batch is its rows less its changes.
	return delta{sql: unionAll(changes(" WHERE "+k.Move.Before.On(key)), rows("-1", k.Move.Leaving), rows("1", k.Move.Coming))}.net(out)
}

// covering narrows netted changes to the summary.
func (o Output) covering(k Keys, changes string) string {
	if changes == "" || k.Covered == nil && k.Move == nil {
		return changes
	}
	changes = "SELECT * FROM " + subquery(changes) + " WHERE " + o.onKey(k.Covered)
	if k.Move == nil {
		return changes
	}
	return o.Difference(changes, k.Move.Coming)
}

func (o Output) onKey(test KeyTest) string {
	if test == nil {
		return "true"
	}
	return test.On(o.Columns[o.Key-1])
}

// KeyType returns the type in which values of the summary's key are given.
func (o Output) KeyType() string { return KeyType(o.Types[o.Key-1]) }

// KeyType is that for a key of some type. Each table may have another size of integer.
func KeyType(t algebra.Type) string {
	if t.Integer() {
		return algebra.Bigint.Name
	}
	return t.Name
}
