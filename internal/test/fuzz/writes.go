package fuzz

import "fmt"

// transaction returns statements that cannot fail, and whose effect does not depend on the order of rows on disk.
func (g *generator) transaction() []string {
	var statements []string
	for range g.between(1, 5) {
		t := pick(g, g.tables)
		switch roll := g.IntN(100); {
		case roll < 42:
			statements = append(statements, g.insert(t))
		case roll < 77:
			statements = append(statements, g.update(t))
		case roll < 88:
			statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, g.someRows(t)))
		case roll < 96:
			statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, mostRepeatedRow(t)))
		case roll < 99:
			statements = append(statements, "DELETE FROM "+t.name, g.insert(t))
		default:
			statements = append(statements, "DELETE FROM "+t.name)
		}
	}
	return statements
}

func (g *generator) insert(t table) string {
	if !t.keyed && g.chance(25) {
		return fmt.Sprintf("INSERT INTO %[1]s SELECT * FROM %[1]s r ORDER BY r::text LIMIT 2 OFFSET %d", t.name, g.IntN(3))
	}
	var rows []string
	for _, id := range g.Perm(g.keyValues)[:g.between(1, 3)] {
		rows = append(rows, g.row(t, id))
	}
	statement := fmt.Sprintf("INSERT INTO %s VALUES %s", t.name, anyOf(rows, ", "))
	switch {
	case !t.keyed:
		return statement
	case g.chance(50):
		return statement + " ON CONFLICT DO NOTHING"
	default:
		return statement + fmt.Sprintf(" ON CONFLICT (%s) DO UPDATE SET %[2]s = excluded.%[2]s",
			keyColumn, pick(g, t.attributes()).sql)
	}
}

func (g *generator) update(t table) string {
	if t.keyed && g.chance(25) {
		return fmt.Sprintf("UPDATE %[1]s SET %[2]s = %[3]d WHERE %[2]s = %[4]d AND NOT EXISTS (SELECT FROM %[1]s WHERE %[2]s = %[3]d)",
			t.name, keyColumn, g.IntN(g.keyValues), g.IntN(g.keyValues/2))
	}
	if g.chance(15) {
		return fmt.Sprintf("UPDATE %s SET %[2]s = (%[2]s + 1) %% 4", t.name, sharedColumn)
	}
	var assignments []string
	for _, c := range sample(g, t.attributes(), g.between(1, 2)) {
		assignments = append(assignments, c.sql+" = "+g.value(t, c))
	}
	rows := g.someRows(t)
	if g.chance(20) {
		rows = mostRepeatedRow(t)
	}
	return fmt.Sprintf("UPDATE %s SET %s WHERE %s", t.name, anyOf(assignments, ", "), rows)
}

func (g *generator) someRows(t table) string {
	c := pick(g, t.columns)
	value := g.value(t, c)
	if value == "NULL" {
		return c.sql + " IS NULL"
	}
	return c.sql + g.oneOf(" = ", " = ", " = ", " > ") + value
}

// mostRepeatedRow selects a single row: one of several duplicates, if there are any.
func mostRepeatedRow(t table) string {
	return fmt.Sprintf("ctid = (SELECT ctid FROM %s r ORDER BY count(*) OVER (PARTITION BY r::text) DESC, r::text LIMIT 1)", t.name)
}
