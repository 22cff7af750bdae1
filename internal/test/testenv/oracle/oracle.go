// Package oracle compares a table with a query that PostgreSQL runs afresh.
//
// They are equal when they have the same column names and types, and the same multiset of rows as text.
// So 2.5 is not 2.50, and a type needs no equality operator. Only floats may differ, by rounding.
package oracle

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Column is a column's name and type, without modifiers such as a length.
type Column struct{ Name, Type string }

// Row holds each value's text, or nil for NULL.
type Row []*string

// Result is all that a query returned.
type Result struct {
	Columns []Column
	Rows    []Row
}

// Compare returns how table, a SQL name, differs from query, or "" if it does not.
func Compare(ctx context.Context, conn *pgx.Conn, table, query string) (string, error) {
	got, err := readWithDomains(ctx, conn, "SELECT * FROM "+table)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", table, err)
	}
	want, err := readWithDomains(ctx, conn, query)
	if err != nil {
		return "", fmt.Errorf("run the query of %s: %w", table, err)
	}
	return Diff(got, want), nil
}

// Read runs a query, with its parameters as text or nil. Like the wire protocol, it reports a domain as its base type.
func Read(ctx context.Context, conn *pgx.Conn, query string, parameters ...[]byte) (Result, error) {
	var result Result
	reader := conn.PgConn().ExecParams(ctx, query, parameters, nil, nil, nil)
	for _, field := range reader.FieldDescriptions() {
		column := Column{Name: field.Name, Type: strconv.Itoa(int(field.DataTypeOID))}
		if known, ok := conn.TypeMap().TypeForOID(field.DataTypeOID); ok {
			column.Type = known.Name
		}
		result.Columns = append(result.Columns, column)
	}
	for reader.NextRow() {
		row := make(Row, len(result.Columns))
		for i, value := range reader.Values() {
			if value != nil {
				row[i] = new(string(value))
			}
		}
		result.Rows = append(result.Rows, row)
	}
	_, err := reader.Close()
	return result, err
}

// readWithDomains is Read with each type as the catalog names it, at the price of a second statement.
func readWithDomains(ctx context.Context, conn *pgx.Conn, query string) (Result, error) {
	result, err := Read(ctx, conn, query)
	if err != nil || len(result.Columns) == 0 {
		return result, err
	}
	var aliases, types []string
	for i := range result.Columns {
		aliases = append(aliases, fmt.Sprintf("c%d", i))
		types = append(types, fmt.Sprintf("pg_typeof(c%d)", i))
	}
	probe, err := Read(ctx, conn, fmt.Sprintf("SELECT %s FROM (SELECT) one LEFT JOIN (%s\n) q (%s) ON false",
		strings.Join(types, ", "), strings.TrimRight(query, "; \t\r\n"), strings.Join(aliases, ", ")))
	if err != nil {
		return result, err
	}
	for i, name := range probe.Rows[0] {
		result.Columns[i].Type = *name
	}
	return result, nil
}
