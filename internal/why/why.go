// Package why shows some rows of a summary, and the source rows that make them up.
package why

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/compile/lineage"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Rows is documented as summaries.Rows.
type Rows struct {
	Name    string
	Count   int64
	Columns []string
	Rows    []map[string]*string
	SQL     string
	Exact   bool
}

// Answer is documented as summaries.Lineage.
type Answer struct {
	Rows
	Frozen, Held, Behind bool
	Sources              []Rows
	Notes                []string
}

func (a *Answer) note(format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
}

// Asker answers with the rights of the role that connects.
type Asker struct{ *client.Client }

// Why explains those rows of a summary that have some values. A nil value is NULL.
func (c Asker) Why(ctx context.Context, name string, values map[string]*string, limit int) (*Answer, error) {
	a := &Answer{}
	err := c.Session(ctx, func(conn *database.Conn) error {
		origins, err := store.Origins(ctx, conn, name)
		if err != nil {
			return err
		}
		top := origins[0]
		return c.WithTarget(ctx, conn, top.Target, func(s store.Sessions) error {
			return database.RetryLockConflicts(ctx, c.Waiting(top.Name, "a lock on a source"), func(time.Duration) error {
				defer s.Rollback()
				*a = Answer{Notes: []string{}}
				return a.find(ctx, s, origins, values, limit)
			})
		})
	})
	if database.HasCode(err, pgerrcode.InsufficientPrivilege) && store.Raised(err) == nil {
		err = fmt.Errorf("%w; why reads with your own rights, and needs SELECT on the tables under the summary", err)
	}
	return a, err
}

func (a *Answer) find(ctx context.Context, s store.Sessions, origins []store.Origin, values map[string]*string, limit int) (err error) {
	top := origins[0]
	for _, conn := range s.All() {
		// A session acts as the catalog's owner where it may, and that role may see other rows.
		if err := conn.Do(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL role TO DEFAULT; SET LOCAL lock_timeout = '400ms'"); err != nil {
			return err
		}
		if err := conn.Do(ctx, store.UseSettings, top.Settings); err != nil {
			return err
		}
	}
	columns, err := read(ctx, s.Target, "TABLE "+top.Shown, 0)
	if err != nil {
		return err
	}
	conditions, tests := []lineage.Condition{}, []string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		condition := lineage.Condition{Place: slices.Index(columns.Columns, name)}
		if condition.Place < 0 {
			condition.Place = slices.IndexFunc(columns.Columns, func(c string) bool { return c == query.FoldCase(name) || query.Quote(c) == name })
		}
		if condition.Place < 0 {
			return client.Errorf(client.Refused, "%s has no column %s; its columns are %s", top.Shown, name, strings.Join(columns.Columns, ", "))
		} else if values[name] != nil {
			condition.Literal = database.Literal(*values[name])
		}
		conditions, tests = append(conditions, condition), append(tests, condition.On(database.Quote(columns.Columns[condition.Place])))
	}
	sql := fmt.Sprintf("SELECT * FROM %s WHERE %s", top.Shown, cmp.Or(strings.Join(tests, " AND "), "true"))
	if a.Rows, err = list(ctx, s.Target, top.Shown, sql, limit); database.InClass(err, pgerrcode.IsDataException) && top.Shown == top.Name {
		return client.Errorf(client.Refused, "%w; give a value of the column's type, or --null COLUMN", err)
	} else if database.HasCode(err, pgerrcode.UndefinedFunction) {
		return client.Errorf(client.Refused, "that column's type has no equality (%s); choose rows by another column", database.Reason(err))
	} else if err != nil {
		return err
	}
	if err := a.judge(ctx, s.Target, origins, conditions); err != nil {
		return err
	}
	return a.trace(ctx, s.Source, origins, conditions, limit)
}

// read returns the first rows of a SELECT as text.
func read(ctx context.Context, conn *database.Conn, sql string, limit int) (Rows, error) {
	found := Rows{Rows: []map[string]*string{}}
	result := conn.PgConn().ExecParams(ctx, fmt.Sprintf("%s LIMIT %d /* summaryctl */", sql, limit), nil, nil, nil, nil)
	for _, field := range result.FieldDescriptions() {
		found.Columns = append(found.Columns, field.Name)
	}
	for result.NextRow() {
		row := map[string]*string{}
		for i, value := range result.Values() {
			if row[found.Columns[i]] = nil; value != nil {
				row[found.Columns[i]] = new(string(value))
			}
		}
		found.Rows = append(found.Rows, row)
	}
	_, err := result.Close()
	return found, err
}

// list is read with the count of all rows.
func list(ctx context.Context, conn *database.Conn, name, sql string, limit int) (Rows, error) {
	found, err := read(ctx, conn, sql, limit)
	found.Name, found.SQL, found.Exact, found.Count = name, sql, true, int64(len(found.Rows))
	if err == nil && len(found.Rows) == limit {
		found.Count, err = database.Value[int64](ctx, conn, "SELECT pg_catalog.count(*) FROM ("+sql+") summaryctl", database.Unprepared)
	}
	return found, err
}
