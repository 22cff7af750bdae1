package fuzz

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
)

// A policy is drawn before its summary has a name, and for any readers. These words stand in for them.
const policyTable, firstReader, secondReader = "policy_table", "first_reader", "second_reader"

// membersTable shows each reader other rows, and its owner all. So it tells whom a policy's subquery runs as.
const membersTable = `CREATE TABLE plain.member AS SELECT a, a % 2 = 0 AS even FROM generate_series(-1, 3) a;
ALTER TABLE plain.member ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON plain.member USING (even = (current_user::text ~ '1$'))`

// policies returns statements that give a summary row security, for some of them.
func (g *generator) policies(columns []column) []string {
	if !g.chance(30) {
		return nil
	}
	columns = where(columns, func(c column) bool { return c.kind != rounded })
	for i := range columns {
		columns[i].sql = policyTable + "." + columns[i].sql
	}
	columns = append(columns, column{sql: "length(current_user::text) % 3", kind: integer})
	statements := []string{"ALTER TABLE " + policyTable + " ENABLE ROW LEVEL SECURITY"}
	for i := range g.between(1, 3) {
		g.budget, g.aliases = 2, 0
		test := g.predicate(scope{local: columns, depth: 1}, 1)
		if g.chance(25) {
			test = pick(g, ofKind(columns, integer)).sql + " IN (SELECT a FROM plain.member)"
		}
		kind := "PERMISSIVE"
		if i > 0 && g.chance(50) {
			kind = "RESTRICTIVE"
		}
		statements = append(statements, fmt.Sprintf("CREATE POLICY p%d ON %s AS %s FOR %s TO %s USING (%s)", i, policyTable, kind,
			g.oneOf("ALL", "ALL", "SELECT", "SELECT", "DELETE"), g.oneOf("PUBLIC", "PUBLIC", firstReader, secondReader), render(test)))
	}
	return statements
}

// secure runs a summary's policy statements on the table of its name that the search path finds.
func (p player) secure(ctx context.Context, summary definition) error {
	statements := strings.NewReplacer(policyTable, summary.name, firstReader, p.readers[0], secondReader, p.readers[1]).Replace(script(summary.policies))
	if _, err := p.conn.Exec(ctx, statements); err != nil {
		return fmt.Errorf("make policies: %w\n%s", err, statements)
	}
	return nil
}

// secureAll gives the summaries their policies, and the readers all that those may read.
func (p player) secureAll(ctx context.Context, s scenario) error {
	if len(p.readers) == 0 {
		return nil
	}
	for _, summary := range s.summaries {
		if err := p.secure(ctx, summary); err != nil {
			return err
		}
	}
	schemas := "public, " + oracleSchema
	if len(s.routines) > 0 {
		schemas += ", routines"
	}
	_, err := p.conn.Exec(ctx, "GRANT USAGE ON SCHEMA "+schemas+" TO PUBLIC")
	return err
}

// checkReaders compares a fresh view, for each reader, with a plain table that has the query's rows and the same policies.
func (p player) checkReaders(ctx context.Context, summary definition, view string, played int) (err error) {
	if len(p.readers) == 0 || len(summary.policies) == 0 {
		return nil
	}
	defer func() {
		_, undone := p.conn.Exec(ctx, "ROLLBACK TO readers")
		err = errors.Join(err, undone)
	}()
	_, err = p.conn.Exec(ctx, fmt.Sprintf("SAVEPOINT readers; GRANT SELECT ON %s TO PUBLIC; CREATE TABLE %s.%s AS %s", view, oracleSchema, summary.name, render(summary.body)))
	if err == nil {
		err = p.secure(ctx, summary)
	}
	for _, reader := range p.readers {
		if err == nil {
			err = p.checkReader(ctx, summary.name, view, reader, played)
		}
	}
	return err
}

func (p player) checkReader(ctx context.Context, table, view, reader string, played int) error {
	if _, err := p.conn.Exec(ctx, "SET LOCAL ROLE "+reader); err != nil {
		return err
	}
	want, err := oracle.Read(ctx, p.conn, "TABLE "+table)
	if err != nil {
		return fmt.Errorf("PostgreSQL cannot apply a generated policy: %w", err)
	}
	got, err := oracle.Read(ctx, p.conn, "TABLE "+view)
	if err != nil {
		return &fault{broke, table, played, err.Error()}
	}
	if diff := oracle.Diff(got, want); diff != "" {
		return &fault{leaks, table, played, diff}
	}
	return nil
}
