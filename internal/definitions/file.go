// Package definitions reads a folder of summary definitions.
package definitions

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// File is one summary's definition.
type File struct {
	Path string
	Name string // a SQL name
	// Query keeps the file's line numbers, so that an error in it points at the right line.
	Query            string
	Strategy, Target string
	Every            time.Duration
	FreshView, Key   string // SQL names
	Feed             bool
	Extras           []Extra

	relation
	reads []relation // what the query names
}

// relation is a name without its quotes. Its schema is empty where the search path decides.
type relation struct{ schema, table string }

var (
	optionsLine = regexp.MustCompile(`(?mi)^\s*--\s*summaryctl:(.*)$`)
	oneOption   = regexp.MustCompile(`(?:"[^"]*"|\S)+`)
	notNewline  = regexp.MustCompile(`[^\n]`)
)

func blank(text string) string { return notNewline.ReplaceAllString(text, " ") }

// Parse reads a bare SELECT, or CREATE [INCREMENTAL] MATERIALIZED VIEW, and what follows it. A bare SELECT
// takes the given name.
func Parse(text string, name []string) (File, error) {
	var f File
	if err := f.readOptions(text); err != nil {
		return f, err
	}
	text, err := withoutIncremental(text)
	if err != nil {
		return f, err
	}
	statements, err := query.Split(text)
	if err != nil {
		return f, err
	}
	var others []query.Statement
	for _, s := range statements {
		view := s.Syntax.GetCreateTableAsStmt()
		switch {
		case s.Syntax.GetSelectStmt() == nil && view.GetObjtype() != pg.ObjectType_OBJECT_MATVIEW:
			others = append(others, s)
			continue
		case f.Query != "":
			return f, statementError(text, s, "a file defines one summary; move this statement to a file of its own")
		case view != nil:
			name = slices.DeleteFunc([]string{view.Into.Rel.Schemaname, view.Into.Rel.Relname}, func(part string) bool { return part == "" })
			f.Query = viewQuery(text, s, view)
		default:
			f.Query = blank(text[:s.Offset]) + s.Text
		}
		f.reads = relationsRead(cmp.Or(view.GetQuery(), s.Syntax))
	}
	if f.Query == "" {
		return f, errors.New("there is no SELECT or CREATE MATERIALIZED VIEW in it")
	}
	f.Name, f.table = quoted(name, "."), name[len(name)-1]
	if len(name) > 1 {
		f.schema = name[0]
	}
	for _, s := range others {
		if err := f.addExtra(s); err != nil {
			return f, statementError(text, s, err.Error())
		}
	}
	// Nobody may read the table before its policies are in force.
	security := slices.DeleteFunc(slices.Clone(f.Extras), func(e Extra) bool { return !e.Security })
	f.Extras = append(security, slices.DeleteFunc(f.Extras, func(e Extra) bool { return e.Security })...)
	return f, nil
}

func quoted(names []string, separator string) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = query.Quote(name)
	}
	return strings.Join(parts, separator)
}

func statementError(text string, s query.Statement, message string) error {
	start := s.Offset
	if tokens, err := query.Tokens(s.Text); err == nil && len(tokens) > 0 {
		start += int(tokens[0].Start)
	}
	return &query.TextError{Message: message, Text: text, Position: len([]rune(text[:start])) + 1}
}

func (f *File) readOptions(text string) (err error) {
	for _, line := range optionsLine.FindAllStringSubmatch(text, -1) {
		for _, option := range oneOption.FindAllString(line[1], -1) {
			switch key, value, _ := strings.Cut(option, "="); strings.ToLower(key) {
			case "strategy":
				f.Strategy = strings.ToLower(value)
			case "target":
				f.Target = value
			case "fresh_view":
				f.FreshView = value
			case "key":
				f.Key = value
			case "feed":
				if f.Feed, err = strconv.ParseBool(cmp.Or(value, "true")); err != nil {
					return fmt.Errorf("feed=%s is neither true nor false; write it like feed=true", value)
				}
			case "every":
				if f.Every, err = time.ParseDuration(value); err != nil {
					return fmt.Errorf("every=%s is not a duration; write it like every=5m", value)
				}
			default:
				return fmt.Errorf("the option %q is unknown; a summaryctl: comment takes strategy=, every=, target=, key=, fresh_view= and feed=", option)
			}
		}
	}
	return nil
}

// withoutIncremental blanks out INCREMENTAL, which PostgreSQL's grammar does not accept.
func withoutIncremental(text string) (string, error) {
	tokens, err := query.Tokens(text)
	for i := 1; i+1 < len(tokens); i++ {
		t := tokens[i]
		if tokens[i-1].Token == pg.Token_CREATE && tokens[i+1].Token == pg.Token_MATERIALIZED && strings.EqualFold(text[t.Start:t.End], "incremental") {
			text = text[:t.Start] + blank(text[t.Start:t.End]) + text[t.End:]
		}
	}
	return text, err
}

// viewQuery cuts the SELECT out of CREATE MATERIALIZED VIEW.
func viewQuery(text string, s query.Statement, view *pg.CreateTableAsStmt) string {
	tokens, _ := query.Tokens(s.Text) // it has been parsed already
	start := int(tokens[slices.IndexFunc(tokens, func(t *pg.ScanToken) bool { return t.Token == pg.Token_AS })].End)
	end := len(s.Text)
	if last := len(tokens) - 1; tokens[last].Token == pg.Token_DATA_P {
		if tokens[last-1].Token == pg.Token_NO {
			last--
		}
		if tokens[last-1].Token == pg.Token_WITH {
			end = int(tokens[last-1].Start)
		}
	}
	before, body := blank(text[:s.Offset+start]), s.Text[start:end]
	if len(view.Into.ColNames) == 0 {
		return before + body
	}
	var columns []string
	for _, n := range view.Into.ColNames {
		columns = append(columns, n.GetString_().Sval)
	}
	return "SELECT * FROM (" + before + body + "\n) named(" + quoted(columns, ", ") + ")"
}
