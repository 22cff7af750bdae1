package inspect

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
)

// A function whose result depends on its arguments alone stays a call, whatever volatility it declares. One that reads
// tables or the clock has to become part of the query. Anything else is refused.

// body is what a function does when it is called under some search path.
type body struct {
	verdict
	path     string     // under which it runs
	only     *statement // its one SELECT, if that can stand for it
	obstacle string     // or else, why not
}

// verdict is what some SQL depends on.
type verdict struct {
	outside string // "reads the table x" or "reads the clock"; empty if it does neither
	meaning string // differs when its names resolve differently
}

func (v *verdict) add(other verdict) {
	v.outside, v.meaning = cmp.Or(v.outside, other.outside), fmt.Sprintf("%x", sha256.Sum256([]byte(v.meaning+other.meaning)))
}

type bodyKey struct {
	function *function
	path     string
}

const readsClock = "reads the clock"

// judge refuses SQL that can change with no write to a table and no tick. The caller is the function that it is in, if any.
func (r *reader) judge(uses query.Uses, calls []call, path, caller string) (v verdict, err error) {
	within := ""
	if caller != "" {
		within = ", which " + caller + "() uses,"
	}
	if uses.Session != "" {
		return v, query.SessionValue(uses.Session + within)
	}
	for _, name := range uses.Settings {
		if _, kept := r.definition.Settings[name]; !kept {
			return v, query.SessionValue("current_setting() of " + cmp.Or(name, "a computed name") + within)
		}
	}
	if len(uses.Tables) > 0 {
		v.outside = "reads the table " + uses.Tables[0]
	} else if uses.Clock {
		v.outside = readsClock
	}
	if err := r.load(calls); err != nil {
		return v, err
	}
	for _, c := range calls {
		called, err := r.judgeCall(c, path, caller)
		if err != nil {
			return v, err
		}
		v.add(called)
	}
	return v, nil
}

func (r *reader) judgeCall(c call, path, caller string) (verdict, error) {
	f, err := r.called(c)
	if err != nil {
		return verdict{}, err
	}
	if c.ByName && path != "" && (caller != "" || f.OID >= firstUserOID) {
		r.watchNamesakes("pg_proc", f.OID, path)
	}
	if f.OID < firstUserOID {
		return verdict{}, judgeBuiltin(f, caller)
	}
	r.watch("pg_proc", f.OID)
	b, err := r.body(f, path, caller)
	if err != nil {
		return verdict{}, err
	}
	v := verdict{meaning: fmt.Sprint(f.OID, b.meaning)}
	if b.outside != "" {
		v.outside = b.outside + " through " + f.Name + "()"
		if b.only == nil {
			return v, f.refusal(caller, b.outside+", and "+b.obstacle)
		}
	}
	for _, place := range f.omitted(c) {
		value := f.Params[place].Default
		if r.defaults[value] == nil {
			if r.defaults[value], err = r.resolve("SELECT "+value, query.CallAlias, "", r.path); r.defaults[value] == nil {
				return v, cmp.Or[error](err, f.refusal(caller, "has a default that cannot be analysed"))
			}
		}
		given, err := r.judge(r.defaults[value].uses, callsIn(r.defaults[value].nodes), path, f.Name)
		if err != nil {
			return v, err
		}
		v.add(given)
	}
	return v, nil
}

// body analyses a user's function that is called under path.
func (r *reader) body(f *function, path, caller string) (*body, error) {
	key := bodyKey{f, path}
	if b, ok := r.bodies[key]; ok {
		return b, nil
	}
	b := &body{path: path, obstacle: "is not just one SELECT or one RETURN, which could be followed as part of the query"}
	r.bodies[key] = b // a recursive call adds nothing
	var err error
	switch {
	case f.Aggregate:
		var parts []call
		for _, id := range f.Parts {
			parts = append(parts, call{OID: id})
		}
		b.verdict, err = r.judge(query.Uses{}, parts, path, f.Name)
		b.obstacle = "is an aggregate"
	case f.Language != "sql" && f.Language != "plpgsql" || f.Extension != "" && f.Volatility == "i":
		err = judgeByVolatility(f, caller)
	default:
		err = r.readBody(f, b, caller)
	}
	if err != nil {
		delete(r.bodies, key)
	}
	return b, err
}

func (r *reader) readBody(f *function, b *body, caller string) error {
	parsed := query.ReadSQLBody
	if f.Language == "plpgsql" {
		parsed = func(source string, _ bool) query.Body { return query.ReadPLpgSQL(f.Header, source) }
	}
	text := parsed(f.Source, f.Standard)
	if text.Problem != "" {
		return f.refusal(caller, text.Problem)
	}
	single, conflict := text.Single, r.variableConflict
	for _, setting := range f.Settings {
		name, value, _ := strings.Cut(setting, "=")
		if kept, ok := r.definition.Settings[strings.ToLower(name)]; name == "search_path" {
			b.path = value
		} else if name == "plpgsql.variable_conflict" {
			conflict = strings.ToLower(value)
		} else if ok && kept != value || name == "role" {
			single, b.obstacle = false, "sets "+name+" for itself"
		}
	}
	if conflict = cmp.Or(text.Conflict, conflict); single && f.Language == "plpgsql" {
		if conflict == "use_column" && len(text.Aliases) > 0 {
			single, b.obstacle = false, "has an ALIAS FOR that a column of the same name may hide (#variable_conflict use_column)"
		}
		text.Selects[0] = query.NumberVariables(text.Selects[0], f.paramNames(), text.Aliases, conflict == "use_variable")
	}
	for _, sql := range text.Selects {
		s, v, err := r.judgeSelect(f, sql, text, b.path, caller)
		if err != nil {
			return err
		}
		b.add(v)
		if !single {
			continue
		}
		if s == nil {
			b.obstacle = "has a body that cannot be resolved apart from a call, as with a time such as 'today' with no cast"
		} else if f.shape(s).casts == nil {
			b.obstacle = "does not declare the columns that it returns"
		} else {
			b.only, b.obstacle = s, ""
		}
	}
	return nil
}

// judgeSelect judges one SELECT of a body. It also returns it resolved, if that keeps its meaning.
func (r *reader) judgeSelect(f *function, sql string, text query.Body, path, caller string) (*statement, verdict, error) {
	written, err := query.ReadUses(sql)
	if err != nil {
		return nil, verdict{}, f.refusal(caller, "has a body that summaryctl cannot parse")
	}
	if written.Writes {
		return nil, verdict{}, f.refusal(caller, "writes or locks rows")
	}
	namesPath := path
	if f.Standard {
		namesPath = r.path
	}
	s, err := r.resolve(sql, f.Name, parameters(f, text), namesPath)
	if err != nil {
		return nil, verdict{}, err
	}
	if s == nil {
		calls, err := r.callsByName(written, namesPath)
		if err != nil {
			return nil, verdict{}, err
		}
		v, err := r.judge(written, calls, path, f.Name)
		return nil, v, err
	}
	r.watchNeeds(s)
	v, err := r.judge(s.uses, callsIn(s.nodes), path, f.Name)
	v.meaning += s.SQL
	if s.uses.ClockWords < written.ClockWords || query.IsClockWord(sql) && holdsTime(f, text) {
		s, v.outside = nil, readsClock
	}
	return s, v, err
}

// holdsTime reports whether a literal that a function returns or assigns may be read as a time.
func holdsTime(f *function, text query.Body) bool {
	return f.Result.Category == "D" || slices.ContainsFunc(text.Variables, func(v query.Variable) bool {
		return strings.Contains(strings.ToLower(v.Type), "date") || strings.Contains(strings.ToLower(v.Type), "time")
	})
}

// parameters declares each name that a body's expressions can see.
func parameters(f *function, text query.Body) string {
	var declared, seen []string
	declare := func(name, typeName string) {
		if !slices.Contains(seen, name) {
			declared, seen = append(declared, database.Quote(name)+" "+typeName), append(seen, name)
		}
	}
	for _, p := range f.Params {
		declare(p.Name, p.Type)
	}
	if f.Language == "plpgsql" && !text.Single {
		for _, p := range f.Outputs {
			declare(p.Name, p.Type)
		}
		for _, v := range text.Variables {
			declare(v.Name, v.Type)
		}
		declare("found", "boolean")
	}
	return strings.Join(declared, ", ")
}
