package definitions

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// Format returns the text that Parse reads back as this file, with some remarks as comments.
func (f File) Format(remarks []string) string {
	var text strings.Builder
	if options := f.options(); options != "" {
		text.WriteString("-- summaryctl:" + options + "\n")
	}
	for _, remark := range remarks {
		text.WriteString("-- " + strings.Join(strings.Fields(remark), " ") + "\n")
	}
	text.WriteString("CREATE MATERIALIZED VIEW " + f.Name + " AS\n" + trimmed(f.Query) + ";\n")
	for i, extra := range f.Extras {
		if i == 0 {
			text.WriteString("\n")
		}
		text.WriteString(extra.SQL + ";\n")
	}
	return text.String()
}

func (f File) options() (text string) {
	if f.Strategy != "" && f.Strategy != "auto" {
		text += " strategy=" + f.Strategy
	}
	if f.Every != 0 {
		text += " every=" + f.Every.String()
	}
	if f.Target != "" {
		text += " target=" + f.Target
	}
	if f.Key != "" {
		text += " key=" + f.Key
	}
	if f.FreshView != "" {
		text += " fresh_view=" + f.FreshView
	}
	if f.Feed {
		text += " feed=true"
	}
	return text
}

// trimmed returns a query without the options before it, or the semicolons and comments after it.
func trimmed(sql string) string {
	tokens, err := query.Tokens(sql)
	for len(tokens) > 0 && tokens[len(tokens)-1].Token == pg.Token_ASCII_59 {
		tokens = tokens[:len(tokens)-1]
	}
	if err != nil || len(tokens) == 0 {
		return sql
	}
	start, end := tokens[0].Start, tokens[len(tokens)-1].End
	return strings.TrimSpace(optionsLine.ReplaceAllString(sql[:start], "") + sql[start:end])
}
