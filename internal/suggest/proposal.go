package suggest

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/summaryctl/summaryctl/internal/compile/lift"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/create"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/internal/store"
)

// proposal is a summary and the statements that it serves. The first has decided its rows.
type proposal struct {
	summary    *lift.Summary
	statements []*statement
}

// share gives each statement the first summary that can serve it, starting from those with the finest groups.
func (a *adviser) share(ctx context.Context, statements []*statement) (proposals []*proposal, err error) {
	slices.SortStableFunc(statements, func(x, y *statement) int { return len(y.summary.Groups()) - len(x.summary.Groups()) })
next:
	for _, s := range statements {
		for _, p := range proposals {
			if !slices.Equal(s.sources(), p.statements[0].sources()) {
				continue
			}
			shared := p.summary.Clone()
			var read *lift.Read
			err := a.try(ctx, func() (err error) {
				read, err = a.serve(s, shared)
				return err
			})
			if err == nil {
				s.read, p.summary, p.statements = read, shared, append(p.statements, s)
				continue next
			} else if database.IsTransient(err) {
				return nil, err
			}
		}
		proposals = append(proposals, &proposal{s.summary, []*statement{s}})
	}
	return proposals, nil
}

// propose adds a suggestion for each statement, unless the summary would cost more than it saves.
func (a *adviser) propose(ctx context.Context, p *proposal) (err error) {
	first := p.statements[0]
	if len(p.statements) > 1 {
		if first.plan, err = a.ExplainQuery(ctx, create.Definition{Query: p.summary.SQL()}); err != nil {
			return err
		}
	}
	costs, basis, err := a.weigh(ctx, p)
	if err != nil {
		return err
	}
	file := definitions.File{Query: p.summary.SQL()}
	name, key, err := a.name(ctx, p)
	if err != nil {
		return err
	}
	if file.Name, err = a.quoted(ctx, name.Schema, name.Table); err != nil {
		return err
	}
	if file.Key, err = a.quoted(ctx, key); err != nil {
		return err
	}
	notes := first.plan.AllNotes()
	if file.Extras, err = a.extras(ctx, p, file.Name, key, &notes); err != nil {
		return err
	}
	if usesTimeZone.MatchString(file.Query) {
		notes = append(notes, "the summary keeps the time zone of the session that applies it; use the application's")
	}
	for _, s := range p.statements {
		share := 1 / float64(len(p.statements))
		e := Estimates{s.Calls, s.Seconds, s.saved(first.size), costs.UpkeepSeconds * share, costs.CaptureSeconds * share, costs.SourceRows, costs.SummaryRows, costs.DiskBytes}
		a.Suggestions = append(a.Suggestions, Suggestion{
			Query: s.Query, Rewritten: s.read.SQL(name.Schema, name.Table), Name: file.Name, Key: key, Definition: file.Format(nil),
			FileName: lift.Word(name.Table) + ".sql", Estimates: e, Basis: basis, Notes: slices.Concat([]string{}, s.notes, notes),
		})
	}
	return nil
}

var usesTimeZone = regexp.MustCompile(`(?i)date_trunc|date_part|extract|to_char|\bdate\(|::date`)

// weigh estimates what a summary costs, and fails if that is more than it saves.
func (a *adviser) weigh(ctx context.Context, p *proposal) (e Estimates, basis []string, err error) {
	const rowOverhead = 60 // a row's header, and its entries in two indexes
	first := p.statements[0]
	e = Estimates{SourceRows: int64(first.size.input), SummaryRows: int64(first.size.rows), DiskBytes: int64(first.size.rows*(first.size.width+rowOverhead) + stateBytes(first.plan.Tree))}
	basis = []string{"the sizes come from " + first.size.basis}
	if a.workload == nil {
		return e, append(basis, "the statement was given, so its calls and its tables' writes are unknown"), nil
	}
	w, err := a.workload.written(ctx, a.conn, first.sources())
	if err != nil {
		return e, nil, err
	}
	e.CaptureSeconds, e.UpkeepSeconds = w.statements*captureStatement+w.rows*captureRow, w.statements*applyStatement+w.rows*applyRow
	for _, s := range p.statements {
		if e.Calls, e.SavedSeconds = e.Calls+s.Calls, e.SavedSeconds+s.saved(first.size); first.plan.Maintenance != "delta" {
			e.UpkeepSeconds = max(e.UpkeepSeconds, w.statements*s.Seconds/float64(s.Calls)) // a write runs a part of the query again
		}
	}
	if e.UpkeepSeconds+e.CaptureSeconds > e.SavedSeconds && w.rows > 0 {
		return e, nil, fmt.Errorf("its tables are written far more often than read: %s rows written against %d calls, so a summary would cost %.3f s and save %.3f s",
			count(w.rows), e.Calls, e.UpkeepSeconds+e.CaptureSeconds, e.SavedSeconds)
	}
	return e, append(basis, fmt.Sprintf("the times are for the last %s of pg_stat_statements, in which %s rows of its tables were written",
		time.Duration(a.workload.seconds*float64(time.Second)).Round(time.Second), count(w.rows))), nil
}

// quoted joins some names with dots, and quotes those that need it.
func (a *adviser) quoted(ctx context.Context, names ...string) (string, error) {
	return database.Value[string](ctx, a.conn, "SELECT COALESCE(string_agg(quote_ident(name), '.'), '') FROM unnest($1::text[]) name WHERE name <> ''", names)
}

// name returns a summary's key, and a name that is free or that the same summary already has.
func (a *adviser) name(ctx context.Context, p *proposal) (name create.TableName, key string, err error) {
	first := p.statements[0]
	if key, err = a.key(ctx, p); err != nil {
		return name, "", err
	}
	by := p.summary.Groups()
	if len(by) == 0 {
		by = first.keys()
	}
	stem := tablesOf(query.SelectNode(first.resolved))[0].Relname + "_summary"
	if len(by) > 0 {
		stem = strings.TrimSuffix(stem, "summary") + "by_" + strings.Join(by, "_")
	}
	for i := 1; ; i++ {
		if name = (create.TableName{Schema: a.conn.UserPath[0], Table: strings.ToLower(lift.Word(stem))}); i > 1 {
			name.Table += fmt.Sprint("_", i)
		}
		if slices.Contains(a.names, name.Table) {
			continue
		}
		occupant, err := store.FindOccupant(ctx, a.conn, name.Schema, name.Table)
		free := occupant.OID == 0
		if err == nil && !free {
			var existing *store.Summary
			if existing, err = create.FindExactly(ctx, a.conn, name); existing != nil {
				free, err = create.IsInstalled(ctx, a.conn, *existing, create.Definition{Query: p.summary.SQL(), Strategy: store.Auto, Key: &key})
			}
		}
		if err != nil || free {
			a.names = append(a.names, name.Table)
			return name, key, err
		}
	}
}

// key picks the column that the most statements compare for equality, and among those the one with the most values.
func (a *adviser) key(ctx context.Context, p *proposal) (best string, err error) {
	var mostUses, mostValues float64
	for _, column := range p.statements[0].plan.PossibleKeys {
		var uses, values float64
		for _, s := range p.statements {
			if slices.Contains(s.keys(), column) {
				uses++
			}
		}
		if uses == 0 || uses < mostUses {
			continue
		}
		if err := a.try(ctx, func() (err error) {
			values, _, err = a.planned(ctx, "SELECT DISTINCT * FROM ("+p.summary.Input([]string{column})+") q")
			return err
		}); err != nil {
			return "", err
		}
		if cmp.Or(cmp.Compare(uses, mostUses), cmp.Compare(values, mostValues)) > 0 {
			best, mostUses, mostValues = column, uses, values
		}
	}
	return best, nil
}

// extras returns the indexes that the reads need, and a grant to each role that ran one and may read all its tables.
func (a *adviser) extras(ctx context.Context, p *proposal, name, key string, notes *[]string) (extras []definitions.Extra, err error) {
	var indexes, roles []string
	for _, s := range p.statements {
		columns := s.keys()
		if at := slices.Index(columns, key); at > 0 {
			columns[0], columns[at] = key, columns[0]
		}
		if p.summary.Grouped && len(s.read.Filters) > 0 && !slices.Contains(columns, s.read.Filters[0]) {
			columns = append(columns, s.read.Filters[0])
		}
		list, err := database.Value[string](ctx, a.conn, "SELECT COALESCE(string_agg(quote_ident(name) || ', ', ''), '') FROM unnest($1::text[]) name", columns)
		if err != nil {
			return nil, err
		}
		indexes, roles = append(indexes, list), append(roles, s.Roles...)
	}
	slices.Sort(indexes)
	for i, list := range indexes {
		if list != "" && (i == len(indexes)-1 || !strings.HasPrefix(indexes[i+1], list)) {
			extras = append(extras, definitions.Extra{SQL: fmt.Sprintf("CREATE INDEX ON %s (%s)", name, strings.TrimSuffix(list, ", "))})
		}
	}
	readers, err := database.Structs[struct {
		Name    string
		Allowed bool
	}](ctx, a.conn, `SELECT quote_ident(rolname), (SELECT bool_and(has_table_privilege(r.oid, source, 'SELECT')) FROM unnest($2::oid[]) source)
		FROM pg_roles r WHERE rolname = ANY ($1) AND rolname <> current_user AND NOT rolsuper ORDER BY 1`, roles, p.statements[0].sources())
	for _, reader := range readers {
		if reader.Allowed {
			extras = append(extras, definitions.Extra{SQL: fmt.Sprintf("GRANT SELECT ON %s TO %s", name, reader.Name)})
		} else {
			*notes = append(*notes, fmt.Sprintf("role %s gets no grant, since it may not read all of the tables under the summary", reader.Name))
		}
	}
	return extras, err
}
