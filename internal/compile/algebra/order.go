package algebra

// Direction says which values come first.
type Direction struct{ Desc, NullsFirst bool }

// SQL prints what follows the value in an ORDER BY.
func (d Direction) SQL() string {
	direction := ""
	if d.Desc {
		direction = " DESC"
	}
	switch {
	case d.NullsFirst == d.Desc:
		return direction
	case d.NullsFirst:
		return direction + " NULLS FIRST"
	}
	return direction + " NULLS LAST"
}

// Reversed returns the opposite direction.
func (d Direction) Reversed() Direction { return Direction{!d.Desc, !d.NullsFirst} }

// SortKey is one item of an ORDER BY that sorts by a column.
type SortKey struct {
	Col *Col
	Direction
}

// SortCols returns the columns of an ORDER BY.
func SortCols(order []SortKey) Cols {
	var cols Cols
	for _, key := range order {
		cols = cols.Plus(key.Col)
	}
	return cols
}

// OrderKey is one item of the ORDER BY of a window.
type OrderKey struct {
	Value *Expr
	Direction
	// Using is the operator of a USING clause, which then takes the place of Desc.
	Using string
}

// SQL prints what follows the value.
func (k OrderKey) SQL() string {
	switch {
	case k.Using == "":
		return k.Direction.SQL()
	case k.NullsFirst:
		return " USING " + k.Using + " NULLS FIRST"
	}
	return " USING " + k.Using + " NULLS LAST"
}
