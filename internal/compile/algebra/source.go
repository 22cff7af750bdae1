package algebra

// Table is a source.
type Table struct {
	OID  uint32
	Name string // quoted and qualified
	Only bool   // without its inheritance children
	Rows float64
}

// Scan reads a source.
type Scan struct {
	Table   Table
	Out     Cols
	Numbers []int16 // the attribute number of each column
	Unique  []Cols  // its unique keys; a hint for the optimiser, never relied on
}
