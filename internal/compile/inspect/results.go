package inspect

import (
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/summaryctl/summaryctl/internal/database"
)

// shape says how the columns of a function's SELECT make its result. It has no casts if they do not fit.
type shape struct {
	whole             bool     // one column is all of the result
	casts, collations []string // for each column; empty where it needs or has none
}

func (f *function) shape(body *statement) (s shape) {
	columns, wanted := body.columns(), f.fields()
	isRecord := func(column *treeNode) bool { return column.typeOf() == pgtype.RecordOID }
	if f.Result.ID == pgtype.RecordOID && len(wanted) == 0 && !slices.ContainsFunc(columns, isRecord) {
		// Each call lists the columns, which have the default collation unless it says otherwise.
		for _, column := range columns {
			field := member{ID: column.typeOf()}
			if column.number("varcollid") != 0 {
				field.Collation = `"default"`
			}
			wanted = append(wanted, field)
		}
	}
	s.whole = len(columns) == 1 && f.Result.Kind != "p" && (len(wanted) != 1 || columns[0].typeOf() == f.Result.ID || isRecord(columns[0]))
	if s.whole {
		wanted = []member{f.Result}
	}
	if len(wanted) != len(columns) || slices.ContainsFunc(wanted, func(m member) bool { return m.Kind == "p" }) {
		return shape{}
	}
	s.casts, s.collations = make([]string, len(columns)), make([]string, len(columns))
	for i, m := range wanted {
		if s.collations[i] = m.Collation; m.ID != columns[i].typeOf() || !s.whole && len(f.Attributes) > 0 {
			s.casts[i] = m.Type
		}
	}
	return s
}

// convertAsPLpgSQL makes the cast of a RETURN go through text where no assignment cast exists, as PL/pgSQL does.
func (r *reader) convertAsPLpgSQL(f *function, body *statement, s shape) error {
	if f.Language != "plpgsql" || !s.whole || s.casts[0] == "" || len(f.Attributes) > 0 {
		return nil
	}
	err := r.withSettings(printing, func() error {
		from, err := database.Value[string](r.ctx, r.conn, "SELECT format_type($1, -1)", body.columns()[0].typeOf())
		if err != nil {
			return err
		}
		return r.conn.PgConn().ExecParams(r.ctx, fmt.Sprintf("CREATE FUNCTION pg_temp.summaryctl_cast(%s) RETURNS %s RETURN $1", from, s.casts[0]), nil, nil, nil, nil).Read().Err
	})
	if IsRejected(err) {
		s.casts[0], err = "text::"+s.casts[0], nil
	}
	return err
}
