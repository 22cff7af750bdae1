package lift

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// Summary is a SELECT with no parameters. The zero value has yet to serve any statement.
type Summary struct {
	// query lacks the columns, and the GROUP BY that follows from them.
	query   *pg.SelectStmt
	columns []column
	// Grouped is set if it has a row for each group of its input, and not for each row.
	Grouped bool
	// sealed is set once a read depends on what its groups are.
	sealed bool
}

type column struct {
	name, text string
	value      *pg.Node
	groups     bool
}

// Clone returns a copy that can gain columns of its own.
func (s *Summary) Clone() *Summary {
	copied := *s
	copied.columns = slices.Clone(s.columns)
	return &copied
}

// Groups names the columns that it groups by.
func (s *Summary) Groups() (names []string) {
	for _, c := range s.columns {
		if c.groups {
			names = append(names, c.name)
		}
	}
	return names
}

// SQL returns its query.
func (s *Summary) SQL() string {
	q := proto.CloneOf(s.query)
	for _, c := range s.columns {
		if c.groups {
			printed.AddColumn(q, c.name, c.value)
			q.GroupClause = append(q.GroupClause, c.value)
		}
	}
	for _, c := range s.columns {
		if !c.groups {
			printed.AddColumn(q, c.name, c.value)
		}
	}
	return printed.Lines(printed.Text(q))
}

// Input returns a SELECT of some of its columns from the rows that it is made of.
func (s *Summary) Input(names []string) string {
	q := query.PlainSelect(nil, s.query.FromClause...)
	q.WhereClause = s.query.WhereClause
	for _, c := range s.columns {
		if slices.Contains(names, c.name) {
			printed.AddColumn(q, c.name, c.value)
		}
	}
	return printed.Text(q)
}

// add returns the name of a column with some value, which it adds if need be.
func (s *Summary) add(value *pg.Node, name string, groups bool) string {
	text := printed.ValueText(value)
	at := slices.IndexFunc(s.columns, func(c column) bool { return c.text == text })
	if groups && s.sealed && (at < 0 || !s.columns[at].groups) {
		stuck(value, "is not among the summary's groups")
	} else if at >= 0 {
		s.columns[at].groups = s.columns[at].groups || groups
		return s.columns[at].name
	}
	taken := []string{"tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"}
	for _, c := range s.columns {
		taken = append(taken, c.name)
	}
	name = unused(cmp.Or(Word(name), nameFor(value)), taken)
	s.columns = append(s.columns, column{name, text, proto.CloneOf(value), groups})
	return name
}

var notWord = regexp.MustCompile(`[^\pL\pN]+`)

// Word makes a name of letters, digits and underscores, which leaves room for a suffix.
func Word(text string) string {
	text = notWord.ReplaceAllString(text, "_")
	return strings.Trim(strings.ToValidUTF8(text[:min(len(text), 56)], ""), "_")
}

// nameFor names an expression after its outermost function and its first column.
func nameFor(n *pg.Node) string {
	var words []string
	if path := query.Names(n.GetFuncCall().GetFuncname()); len(path) > 0 {
		words = append(words, path[len(path)-1])
	}
	if refs := printed.Free(n); len(refs) > 0 {
		words = append(words, cmp.Or(printed.ColumnName(refs[0]), printed.Qualifier(refs[0])))
	}
	return cmp.Or(Word(strings.Join(words, "_")), "value")
}

func unused(name string, taken []string) string {
	free := name
	for i := 2; slices.Contains(taken, free); i++ {
		free = fmt.Sprintf("%s_%d", Word(name), i)
	}
	return free
}
