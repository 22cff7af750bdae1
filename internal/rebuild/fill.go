package rebuild

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

func joined(items []string) string { return strings.Join(items, ", ") }

// fill makes a build's state from its sources, and calls then while its result can be read.
func (j Job) fill(ctx context.Context, b *store.Build, clock time.Time, then func(context.Context) error) error {
	p := b.Plan
	for _, conn := range j.All() {
		if err := conn.Do(ctx, store.UseSettings, b.Settings); err != nil {
			return err
		}
	}
	if err := j.Target.Do(ctx, "SET LOCAL default_statistics_target = 10"); err != nil {
		return err
	}
	total := len(p.Inputs) + len(p.Fill) + 1
	var cleanup []string
	for i, in := range p.Inputs {
		j.report("reading "+in.Table.Name, i, total)
		drop, err := j.bind(ctx, in)
		if err != nil {
			return fmt.Errorf("read %s: %w", in.Table.Name, err)
		}
		cleanup = append(cleanup, drop)
	}
	if p.Clock != "" {
		// A batch that this session applies later makes its own table of this name.
		if err := j.Target.Each(ctx, "DROP TABLE IF EXISTS "+p.Clock, "CREATE TEMP TABLE "+p.Clock+" ("+plan.ClockColumns+")"); err != nil {
			return err
		}
		if err := j.Target.Do(ctx, "INSERT INTO "+p.Clock+" VALUES ($1, $1)", pgx.QueryExecModeExec, clock); err != nil {
			return err
		}
		cleanup = append(cleanup, "DROP TABLE "+p.Clock)
	}
	for i, statement := range p.Fill {
		j.report("filling state", len(p.Inputs)+i, total)
		if err := j.Target.Do(ctx, statement); err != nil {
			return err
		}
	}
	j.report("writing the table", total-1, total)
	if err := then(ctx); err != nil {
		return err
	}
	j.report("done", total, total)
	return j.Target.Each(ctx, append(cleanup, fmt.Sprintf(`SELECT summaryctl_private.make_private(oid) FROM pg_class
		WHERE relnamespace = '%s'::regnamespace AND relacl IS NOT NULL AND relname ~ '^(state|output)_%d_'`, plan.Schema, p.Build))...)
}

// sourceRows returns a query for an input's rows. A table that was dropped has none.
func sourceRows(ctx context.Context, conn *database.Conn, in plan.Input) (string, error) {
	var table string
	var names []string
	var members []uint32
	err := conn.QueryRow(ctx, `SELECT COALESCE((SELECT oid::regclass::text FROM pg_class WHERE oid = $1), ''),
		ARRAY(SELECT quote_ident(attname) FROM unnest($2::int2[]) WITH ORDINALITY n JOIN pg_attribute ON attrelid = $1 AND attnum = n ORDER BY ordinality),
		(SELECT members FROM summaryctl_private.sources WHERE relid = $1 AND NOT alone AND by_row)`, in.Table.OID, in.Numbers).Scan(&table, &names, &members)
	if err != nil {
		return "", err
	}
	values := make([]string, len(in.Numbers))
	for i, t := range in.Types {
		value := "NULL"
		if table != "" {
			value = names[i]
		}
		values[i] = fmt.Sprintf("%s::%s%s AS %s", value, t.Name, t.Collate(), plan.Column(in.Numbers[i]))
	}
	switch {
	case table == "":
		return "SELECT " + joined(values) + " LIMIT 0", nil
	case in.Table.Only:
		table = "ONLY " + table
	case len(members) > 0:
		// A partition attached after the snapshot would be scanned too.
		table += " WHERE tableoid = ANY ('{" + strings.ReplaceAll(strings.Trim(fmt.Sprint(members), "[]"), " ", ",") + "}')"
	}
	return "SELECT " + joined(values) + " FROM " + table, nil
}

// bind makes the relation that the plan reads for an input, and returns the statement that drops it.
func (j Job) bind(ctx context.Context, in plan.Input) (drop string, err error) {
	rows := "TABLE " + in.Table.Name
	if in.Table.OID != 0 {
		if rows, err = sourceRows(ctx, j.Source, in); err != nil {
			return "", err
		}
	}
	if !j.Remote() {
		names := ""
		for i, number := range in.Numbers {
			names += map[bool]string{true: "(", false: ", "}[i == 0] + plan.Column(number)
		}
		if names != "" {
			names += ")"
		}
		return "DROP VIEW " + in.Rows, j.Target.Do(ctx, "CREATE TEMP VIEW "+in.Rows+names+" AS "+rows)
	}
	if err := j.Target.Do(ctx, fmt.Sprintf("CREATE TEMP TABLE %s (%s)", in.Rows, joined(in.Definitions()))); err != nil {
		return "", err
	}
	if err := Transfer(ctx, j.Sessions, rows, in.Rows); err != nil {
		return "", err
	}
	return "DROP TABLE " + in.Rows, j.Target.Do(ctx, "ANALYZE "+in.Rows)
}

// Transfer streams the result of a query on the source into a table of a remote target.
func Transfer(ctx context.Context, s store.Sessions, query, table string) error {
	reader, writer := io.Pipe()
	read := make(chan error, 1)
	go func() {
		_, err := s.Source.PgConn().CopyTo(ctx, writer, "COPY ("+query+") TO STDOUT (FORMAT binary)")
		read <- err
		writer.CloseWithError(err)
	}()
	_, err := s.Target.PgConn().CopyFrom(ctx, reader, "COPY "+table+" FROM STDIN (FORMAT binary)")
	reader.CloseWithError(io.ErrClosedPipe)
	if cause := <-read; database.Code(cause) != "" || err == nil {
		return cause
	}
	return err
}

// Orphaned answers DROP TABLE ... CASCADE as it would a TRUNCATE: if a source of the summary is gone, it runs
// the last plan with that source empty. The position stays, so a definition that resolves again is rebuilt.
func (j Job) Orphaned(ctx context.Context) error {
	defer j.Rollback()
	position, err := store.LoadPosition(ctx, j.Target, j.Summary.UID)
	if err != nil || position.Snapshot.IsZero() {
		return err
	}
	b, err := store.LoadBuild(ctx, j.Target, position.Build)
	if err != nil {
		return err
	}
	var tables []uint32
	for _, in := range b.Plan.Inputs {
		tables = append(tables, in.Table.OID)
	}
	gone, err := database.Value[bool](ctx, j.Source, `SELECT EXISTS (SELECT FROM unnest($1::oid[]) t WHERE t <> 0 AND NOT EXISTS (SELECT FROM pg_class WHERE oid = t))
		AND generation::text = $2 FROM summaryctl_private.meta`, tables, position.Generation)
	if err != nil || !gone {
		return err
	}
	for _, conn := range j.All() {
		if err := conn.Do(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL lock_timeout = '1s'"); err != nil {
			return err
		}
	}
	state, err := database.Values[string](ctx, j.Target, `SELECT 'DROP TABLE ' || oid::regclass FROM pg_class
		WHERE relnamespace = 'summaryctl_private'::regnamespace AND relkind = 'r' AND relname ^@ ('state_' || $1::bigint || '_')`, position.Build)
	if err == nil {
		err = j.Target.Each(ctx, state...)
	}
	if err == nil {
		err = j.fill(ctx, b, position.Clock, func(ctx context.Context) error { return writeDifference(ctx, j.Target, b.Plan) })
	}
	if err != nil {
		return err
	}
	return j.Target.Do(ctx, "COMMIT")
}
