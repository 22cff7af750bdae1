package fuzz

import (
	"fmt"
	"slices"
	"strings"
)

// definition is a named table, view or summary. The body is a list of columns, or a query's sketch.
type definition struct {
	name, body string
	// summarized is set for a view that the engine makes a summary, so that those which read it form a chain.
	summarized bool
	policies   []string // of a summary; see policyTable
}

// scenario is a schema, the summaries over it, and a history of writes. Its statements are sketches.
type scenario struct {
	tables, views, summaries []definition
	rows                     []string
	routines                 []string // make the schema routines, which views and summaries may use
	viewRoutines             []string // read the views, by names that each search path resolves in its own way
	transactions             [][]string
	// dropsIndexes is set if all but the primary keys go before the last two transactions. Summaries may then rebuild.
	dropsIndexes bool
}

// oracleSchema is first on the oracle's search path. There every view is a plain one, so a chain is compared with its first sources.
const oracleSchema = "plain"

func (s scenario) tablesScript() string {
	var statements []string
	for _, t := range s.tables {
		statements = append(statements, fmt.Sprintf("CREATE TABLE public.%s (%s)", t.name, t.body))
	}
	return script(slices.Concat(statements, s.rows, s.routines))
}

// setupScript makes all that the oracle needs.
func (s scenario) setupScript() string {
	statements := []string{"CREATE SCHEMA " + oracleSchema, membersTable}
	for _, v := range s.views {
		statements = append(statements, fmt.Sprintf("CREATE VIEW %s.%s AS %s", oracleSchema, v.name, v.body))
	}
	return s.tablesScript() + script(slices.Concat(statements, s.viewRoutines))
}

// engineView makes a view over the engine's own views and summaries.
func engineView(v definition) string {
	return script([]string{"SET LOCAL search_path = public", fmt.Sprintf("CREATE VIEW %s AS %s", v.name, v.body)})
}

func (s scenario) teardownScript() string {
	statements := []string{"DROP SCHEMA IF EXISTS routines, " + oracleSchema + " CASCADE"}
	for _, t := range s.tables {
		statements = append(statements, "DROP TABLE "+t.name+" CASCADE")
	}
	return script(statements)
}

func (s scenario) hasChain() bool {
	return slices.ContainsFunc(s.views, func(v definition) bool { return v.summarized })
}

func (s scenario) dropsIndexesBefore(transaction int) bool {
	return s.dropsIndexes && transaction == len(s.transactions)-2
}

const dropIndexes = `DO $$ DECLARE name text; BEGIN
  FOR name IN SELECT indexrelid::regclass FROM pg_index WHERE indrelid::regclass::text ~ '^t\d$' AND NOT indisprimary LOOP EXECUTE 'DROP INDEX ' || name; END LOOP;
END $$`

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
	out.WriteString("--@ setup\n" + s.tablesScript())
	maintenance := ""
	if constructs != Relational {
		maintenance = " full"
	}
	for _, v := range s.views {
		if v.summarized {
			fmt.Fprintf(&out, "--@ summary %s%s\n%s;\n", v.name, maintenance, render(v.body))
		} else {
			fmt.Fprintf(&out, "--@ setup\nCREATE VIEW %s AS %s;\n", v.name, render(v.body))
		}
	}
	if len(s.viewRoutines) > 0 {
		out.WriteString("--@ setup\n" + script(s.viewRoutines))
	}
	for _, summary := range s.summaries {
		fmt.Fprintf(&out, "--@ summary %s%s\n%s;\n", summary.name, maintenance, render(summary.body))
		for _, policy := range summary.policies {
			fmt.Fprintf(&out, "-- %s\n", render(policy))
		}
	}
	for i, statements := range s.transactions {
		if s.dropsIndexesBefore(i) {
			out.WriteString("--@ allow rebuild\n--@ step\n" + dropIndexes + ";\n")
		}
		fmt.Fprintf(&out, "--@ step\nBEGIN;\n%sCOMMIT;\n", script(statements))
	}
	return out.String()
}
