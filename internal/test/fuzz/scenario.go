package fuzz

import (
	"fmt"
	"strings"
)

// definition is a named table, view or summary. The body is a list of columns, or a query's sketch.
type definition struct{ name, body string }

// scenario is a schema, the summaries over it, and a history of writes. Its statements are sketches.
type scenario struct {
	tables, views, summaries []definition
	rows                     []string
	routines                 []string // make the schema routines, which views and summaries may use
	transactions             [][]string
}

func (s scenario) setupScript() string {
	var statements []string
	for _, t := range s.tables {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s)", t.name, t.body))
	}
	statements = append(append(statements, s.rows...), s.routines...)
	for _, v := range s.views {
		statements = append(statements, fmt.Sprintf("CREATE VIEW %s AS %s", v.name, v.body))
	}
	return script(statements)
}

func (s scenario) teardownScript() string {
	statements := []string{"DROP SCHEMA IF EXISTS routines CASCADE"}
	for _, v := range s.views {
		statements = append(statements, "DROP VIEW IF EXISTS "+v.name+" CASCADE")
	}
	for _, t := range s.tables {
		statements = append(statements, "DROP TABLE "+t.name+" CASCADE")
	}
	return script(statements)
}

func script(statements []string) string {
	var sql strings.Builder
	for _, statement := range statements {
		sql.WriteString(render(statement) + ";\n")
	}
	return sql.String()
}

// asCase prints the scenario in the format of the acceptance cases.
func (s scenario) asCase(constructs Constructs) string {
	var out strings.Builder
	out.WriteString("--@ setup\n" + s.setupScript())
	maintenance := ""
	if constructs == Any {
		maintenance = " full"
	}
	for _, summary := range s.summaries {
		fmt.Fprintf(&out, "--@ summary %s%s\n%s;\n", summary.name, maintenance, render(summary.body))
	}
	for _, statements := range s.transactions {
		fmt.Fprintf(&out, "--@ step\nBEGIN;\n%sCOMMIT;\n", script(statements))
	}
	return out.String()
}
