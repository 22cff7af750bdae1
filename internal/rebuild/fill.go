package rebuild

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

func joined(items []string) string { return strings.Join(items, ", ") }

// with puts WITH items in front of a query.
func with(items []string, query string) string {
	if len(items) == 0 {
		return query
	}
	return "WITH " + joined(items) + "\n" + query
}

// runPlan runs some of a plan's SQL, which is not worth preparing.
func runPlan(ctx context.Context, conn *database.Conn, sql string) error {
	if err := conn.Do(ctx, sql); err != nil {
		return planFailed{err}
	}
	return nil
}

// covered is the part of a summary that a build covers. The zero value is all of it.
type covered struct {
	keys plan.KeyTest
	// query gives its rows, for a plan that runs the query.
	query string
}

func coveredBy(c *inspect.Compiled, held store.Held) (part covered) {
	if len(held) > 0 {
		if part.keys = held.Keys(c.Keyed.Type).Lacks; c.RunsQuery() {
			part.query = c.KeyQuery(part.keys)
		}
	}
	return part
}

// fill makes a build's state from its sources, in new tables or those that it has. It then calls write, while the
// plan's result can be read under the WITH items that it has set.
func (j Job) fill(ctx context.Context, b *builds.Build, part covered, clock time.Time, refill bool, items *[]string, write func(context.Context) error) error {
	p := b.Plan
	for _, conn := range j.All() {
		if err := conn.Do(ctx, store.UseSettings, b.Settings); err != nil {
			return err
		}
	}
	readers, err := builds.Readers(ctx, j.Source, p.Inputs, nil)
	if err != nil {
		return err
	}
	// The lock on the view leaves out the tables that its functions read.
	if err := store.LockSourceTables(ctx, j.Source, builds.Tables(readers)); err != nil {
		return err
	}
	total := len(readers) + len(p.Fills) + 1
	for i, reader := range readers {
		j.report("reading "+reader.Table.Name, i, total)
		if part.query != "" {
			reader.Relation = "(" + part.query + ") q"
		}
		rows, err := inputRows(ctx, j.Sessions, reader)
		if err != nil && b.RunsQuery {
			return planFailed{err}
		} else if err != nil {
			return fmt.Errorf("read %s: %w", reader.Table.Name, err)
		}
		*items = append(*items, reader.Items(rows, part.keys)...)
	}
	if p.Clock {
		*items = append(*items, fmt.Sprintf("%s AS NOT MATERIALIZED (SELECT timestamptz '%s' AS later)", plan.ClockName, clock.Format(time.RFC3339Nano)))
	}
	var cleanup []string
	for i, fill := range p.Fills {
		j.report("filling state", len(readers)+i, total)
		query := with(*items, fill.Query)
		statements := append([]string{fill.Create + " " + query}, fill.Finish...)
		if fill.Temporary {
			cleanup = append(cleanup, "DROP TABLE "+fill.Table)
		} else if refill {
			// Unlike TRUNCATE, DELETE does not block readers of a fresh view, and older snapshots still see the rows.
			statements = []string{"DELETE FROM " + fill.Table, "INSERT INTO " + fill.Table + " " + query}
		}
		for _, statement := range append(statements, "SET LOCAL default_statistics_target = 10; ANALYZE "+fill.Table) {
			if err := runPlan(ctx, j.Target, statement); err != nil {
				return err
			}
		}
	}
	j.report("writing the table", total-1, total)
	if err := write(ctx); err != nil {
		return err
	}
	j.report("done", total, total)
	return j.Target.Each(ctx, cleanup...)
}

// QueryRows returns a FROM item, for the target, of the rows that a build's view gives and that are not frozen. If a query
// with the view's columns is given, it has the rows of that.
func QueryRows(ctx context.Context, s store.Sessions, view string, b *builds.Build, query string) (string, error) {
	in := plan.Input{Table: algebra.Table{Name: view}, Types: b.Plan.Types, Name: "summaryctl_query"}
	var columns []string
	for i := range in.Types {
		in.Numbers, columns = append(in.Numbers, int16(i+1)), append(columns, plan.Column(int16(i+1)))
	}
	readers, err := builds.Readers(ctx, s.Source, []plan.Input{in}, nil)
	if err != nil {
		return "", err
	}
	if query != "" {
		readers[0].Relation = "(" + query + ") q"
	} else if b.Frozen.Column != "" {
		readers[0].Relation += " WHERE " + b.Frozen.Outside(database.Quote(b.Frozen.Column))
	}
	rows, err := inputRows(ctx, s, readers[0])
	return "(SELECT " + joined(columns) + " FROM (" + rows + ") i)", err
}

// inputRows returns a query, for the target, of an input's rows. To another database it copies them first.
func inputRows(ctx context.Context, s store.Sessions, reader builds.Reader) (string, error) {
	if !s.Remote() || reader.Relation == "" {
		return reader.Rows(), nil
	}
	table, create := reader.CreateStage("rows")
	if err := s.Target.Do(ctx, "DROP TABLE IF EXISTS "+table+"; "+create); err != nil {
		return "", err
	}
	if err := transfer(ctx, s, reader.Encoded(), table); err != nil {
		return "", err
	}
	return reader.Decoded(table, true), s.Target.Do(ctx, "ANALYZE "+table)
}

// transfer streams the result of a query on the source into a table of a remote target.
func transfer(ctx context.Context, s store.Sessions, query, table string) error {
	// What is sent in the server's encoding has to be ASCII, and the query need not be.
	if s.Source.PgConn().ParameterStatus("server_encoding") != "UTF8" {
		view := table + "_view"
		if err := s.Source.Do(ctx, "CREATE TEMP VIEW "+view+" AS "+query); err != nil {
			return err
		}
		query = "TABLE " + view
		defer func() { _ = s.Source.Do(ctx, "DROP VIEW "+view) }() // after a failure, the rollback drops it
	}
	reader, writer := io.Pipe()
	read := make(chan error, 1)
	go func() {
		err := changes.InServerEncoding(ctx, s.Source, func() error {
			_, err := s.Source.PgConn().CopyTo(ctx, writer, "COPY ("+query+") TO STDOUT (FORMAT binary)")
			return err
		})
		read <- err
		writer.CloseWithError(err)
	}()
	err := changes.InServerEncoding(ctx, s.Target, func() error {
		_, err := s.Target.PgConn().CopyFrom(ctx, reader, "COPY "+table+" FROM STDIN (FORMAT binary)")
		return err
	})
	reader.CloseWithError(io.ErrClosedPipe)
	if cause := <-read; database.Code(cause) != "" || err == nil {
		return cause
	}
	return err
}

// Orphaned treats DROP TABLE ... CASCADE like a TRUNCATE: if a source of the summary is gone, it runs the last plan with
// that source empty. The position stays, so a definition that resolves again is rebuilt.
func (j Job) Orphaned(ctx context.Context) error {
	defer j.Rollback()
	position, err := store.LoadPosition(ctx, j.Target, j.Summary.UID)
	if err != nil || position.Snapshot.IsZero() || position.Generation != j.Summary.Generation {
		return err
	}
	b, err := builds.Load(ctx, j.Target, position.Build)
	if err != nil || b == nil || b.RunsQuery {
		return err
	}
	readers, err := builds.Readers(ctx, j.Source, b.Plan.Inputs, nil)
	if err != nil || !slices.ContainsFunc(readers, func(r builds.Reader) bool { return r.Relation == "" }) {
		return err
	}
	begin := "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL lock_timeout = '100ms'"
	if j.Remote() {
		if err := j.Target.Do(ctx, begin); err != nil {
			return err
		}
	}
	if err := j.Source.Do(ctx, begin); err != nil {
		return err
	}
	var items []string
	var keys plan.KeyTest
	if b.Plan.Key > 0 {
		keys = position.Held.Keys(b.Plan.KeyType()).Others()
	}
	err = store.GivingWay(ctx, j.Source, func(ctx context.Context) error {
		return j.fill(ctx, b, covered{keys: keys}, position.Clock, true, &items, func(ctx context.Context) error { return writeDifference(ctx, j.Target, b.Plan, keys, items) })
	})
	if err != nil {
		return err
	}
	return j.Target.Do(ctx, "COMMIT")
}
