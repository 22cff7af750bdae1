package fuzz

// A kind is a SQL type and what is known of how its values print.
//
// Equal values of a canonical kind print the same. Only those may be grouped, deduplicated, sorted or
// passed to min and max, since each of these keeps an arbitrary one among equals.
type kind int

const (
	integer kind = iota
	bigint
	decimal // numeric, always with two decimals
	numeric // 2.5 or 2.50
	text
	boolean
	date
	float    // exact in binary, so sums do not depend on their order; never -0
	duration // interval with no days or months
	interval // 1 day or 24 hours
	array
	document
	rounded // float8 whose last digits may vary: only passed on, never computed with
)

// kinds gives each kind's type and its few values, which make joins match and groups collide.
var kinds = map[kind]struct {
	sqlType string
	values  []string
}{
	integer:  {"int", []string{"0", "1", "1", "2", "2", "3", "3", "-1"}},
	bigint:   {"bigint", []string{"0", "1", "2", "3", "-2", "5000000000"}},
	decimal:  {"numeric(8,2)", []string{"0.00", "1.00", "2.00", "2.50", "-1.25"}},
	numeric:  {"numeric", []string{"0", "1", "1.0", "2", "2.5", "2.50", "-0.125"}},
	text:     {"text", []string{"'a'", "'b'", "'ab'", "'A'", "''"}},
	boolean:  {"boolean", []string{"true", "true", "false"}},
	date:     {"date", []string{"'2020-01-01'", "'2020-01-02'", "'2020-02-29'", "'2220-01-01'"}},
	float:    {"float8", []string{"0", "0.5", "1", "2", "-1.25"}},
	duration: {"interval", []string{"'0 hours'", "'1 hour'", "'90 minutes'", "'24 hours'"}},
	interval: {"interval", []string{"'1 hour'", "'1 day'", "'24 hours'", "'30 days'", "'1 month'"}},
	array:    {"int[]", []string{"'{}'", "'{1}'", "'{1,2}'", "'{2,2,3}'", "'{0,NULL}'"}},
	document: {"jsonb", []string{`'{}'`, `'{"k": 1}'`, `'{"k": 2, "tags": [1, 2]}'`, `'{"k": null, "tags": [2, 2, "a"]}'`}},
	rounded:  {"float8", []string{"0.1"}},
}

// canonical returns the kind that can stand in for k where spelling matters.
func (k kind) canonical() kind {
	switch k {
	case numeric:
		return decimal
	case interval:
		return duration
	case rounded:
		return float
	default:
		return k
	}
}

func (k kind) isCanonical() bool { return k.canonical() == k }

func (k kind) isNumber() bool { return k == integer || k == bigint || k == decimal || k == numeric }

// comparesWith reports whether = and < take the two kinds and give a dependable answer.
func (k kind) comparesWith(other kind) bool {
	if k == rounded || other == rounded {
		return false
	}
	return k.canonical() == other.canonical() || k.isNumber() && other.isNumber()
}

// cast turns one of a kind's values, or NULL, into an expression of exactly its type.
func (k kind) cast(value string) string {
	plain := k == integer || k == boolean || k == decimal
	switch {
	case value[0] == '-':
		return "(" + value + ")::" + kinds[k].sqlType
	case plain && value != "NULL":
		return value
	default:
		return value + "::" + kinds[k].sqlType
	}
}
