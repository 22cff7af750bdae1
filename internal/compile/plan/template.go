package plan

import (
	"embed"
	"strings"
	"text/template"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

//go:embed *.sql
var templateFiles embed.FS

// templates holds the SQL of the operators. Each file stands beside the Go that fills it.
var templates = template.Must(template.New("").Option("missingkey=error").Funcs(template.FuncMap{
	"list": list, "names": names, "of": of, "typed": typed, "groupBy": groupBy, "orderBy": orderBy, "all": allOf,
	"identical": identical, "sameGroup": sameGroup, "definitions": definitions,
	"sortKeys": sortKeys, "cols": func(cols ...*algebra.Col) algebra.Cols { return cols },
}).ParseFS(templateFiles, "*.sql"))

// fields are what a template is filled from.
type fields map[string]any

func render(name string, values fields) string {
	var sql strings.Builder
	if err := templates.ExecuteTemplate(&sql, name, values); err != nil {
		panic(err)
	}
	return strings.TrimSpace(sql.String())
}

func allOf(conds []*algebra.Expr) string { return "(" + algebra.And(conds).String() + ")" }
