package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Run is one pass of a plan, inside a transaction that the caller holds.
type Run struct {
	Build *store.Build

	conn    *database.Conn
	uid     string
	apart   bool
	clock   time.Time
	scratch database.Scratch
	causes  []int
	changes int64
}

// truncateAfter is how many dead rows the work tables may gather. DELETE is cheap and keeps prepared plans;
// TRUNCATE frees the space.
const truncateAfter = 10000

// Steps probe state through indexes even when a table looked tiny at the time its statement was planned.
const plannerSettings = `SELECT set_config('enable_seqscan', $1, true), set_config('enable_sort', $1, true),
	set_config('enable_bitmapscan', $1, true), set_config('max_parallel_workers_per_gather', '0', true)`

// Start prepares a run from a position.
func (a *Applier) Start(ctx context.Context, conn *database.Conn, position store.Position) (*Run, error) {
	if err := a.load(ctx, conn, position.Build); err != nil {
		return nil, err
	}
	r := &Run{Build: a.build, conn: conn, uid: a.Summary.UID, apart: a.Apart, clock: position.Clock}
	known := conn.Scratch[r.uid]
	if known != nil && known.Build == position.Build {
		r.scratch = *known
		// A transaction that fails leaves dead rows too.
		known.DeadRows = truncateAfter
		return r, nil
	}
	var statements []string
	if known != nil && len(known.Tables) > 0 {
		statements = append(statements, "DROP TABLE IF EXISTS "+strings.Join(known.Tables, ", "))
	}
	r.scratch.Build = position.Build
	for _, table := range r.tables() {
		statements = append(statements, fmt.Sprintf("CREATE TEMP TABLE %s (%s)", table.Name, table.Columns))
		r.scratch.Tables = append(r.scratch.Tables, table.Name)
	}
	return r, conn.Do(ctx, strings.Join(statements, ";"))
}

func (r *Run) tables() []plan.Work {
	p := r.Build.Plan
	tables := slices.Clone(p.Work)
	for i, in := range p.Inputs {
		tables = append(tables, plan.Work{Name: in.Stage, Columns: strings.Join(append([]string{"w integer"}, in.Definitions()...), ", "), Causes: []int{i}})
	}
	if p.Clock != "" {
		tables = append(tables, plan.Work{Name: p.Clock, Columns: plan.ClockColumns})
	}
	return tables
}

// Stage copies the changes in, and sets the clock that the run moves to.
func (r *Run) Stage(ctx context.Context, chunks []changes.Chunk, clock time.Time) error {
	p := r.Build.Plan
	for i, source := range r.Build.Sources {
		own := slices.DeleteFunc(slices.Clone(chunks), func(c changes.Chunk) bool { return c.Source != source })
		if len(own) == 0 {
			continue
		}
		if err := r.stageInput(ctx, i, own); err != nil {
			return err
		}
	}
	if p.Clock == "" {
		return nil
	}
	if !clock.Equal(r.clock) {
		r.causes = append(r.causes, plan.ClockCause)
	}
	return r.conn.Do(ctx, "INSERT INTO "+p.Clock+" VALUES ($1, $2)", r.clock, clock)
}

func (r *Run) stageInput(ctx context.Context, i int, chunks []changes.Chunk) error {
	in := r.Build.Plan.Inputs[i]
	filter := &changes.Filter{Numbers: in.Numbers}
	// PostgreSQL takes the rows in while the rest are being filtered.
	reader, writer := io.Pipe()
	filtered := make(chan error, 1)
	go func() {
		filtered <- filter.Write(writer, chunks)
		writer.CloseWithError(nil)
	}()
	tag, copyErr := r.conn.PgConn().CopyFrom(ctx, reader, "COPY "+in.Stage+" FROM STDIN (FORMAT binary)")
	reader.CloseWithError(copyErr)
	switch err := <-filtered; {
	case errors.Is(err, changes.ErrReset):
		return &NeedsRebuild{in.Table.Name + " was truncated, or some of its changes were not captured"}
	case errors.Is(err, changes.ErrDamaged):
		return fmt.Errorf("%w: %w", ErrGap, err)
	case err != nil || copyErr != nil:
		return cmp.Or(copyErr, err)
	}
	r.changes += filter.Changes
	r.scratch.DeadRows += tag.RowsAffected()
	if tag.RowsAffected() > 0 {
		r.causes = append(r.causes, i)
	}
	return nil
}

func (r *Run) caused(causes []int) bool {
	return slices.ContainsFunc(causes, func(cause int) bool { return slices.Contains(r.causes, cause) })
}

// Steps runs the plan over what is staged and writes the summary, in one round trip.
func (r *Run) Steps(ctx context.Context) error {
	if len(r.causes) == 0 {
		return nil
	}
	p := r.Build.Plan
	var statements []plan.Step
	for _, step := range p.Steps {
		if r.caused(step.Causes) {
			statements = append(statements, step)
		}
	}
	// Statements are prepared before any of a batch runs, and names in them depend on these settings.
	if err := r.conn.Do(ctx, store.UseSettings, r.Build.Settings); err != nil {
		return err
	}
	batch := &pgx.Batch{}
	batch.Queue(plannerSettings, "off")
	for _, step := range statements {
		if step.Free {
			batch.Queue(plannerSettings, "on")
		}
		batch.Queue(step.SQL).Exec(func(tag pgconn.CommandTag) error {
			r.scratch.DeadRows += tag.RowsAffected()
			return nil
		})
		if step.Free {
			batch.Queue(plannerSettings, "off")
		}
	}
	var missing int64
	if p.Changes != "" {
		batch.Queue(p.Write(p.Changes, !r.apart)).QueryRow(func(row pgx.Row) error { return row.Scan(&missing) })
	}
	// A function that was replaced after the batch was cut has just been evaluated in its new form.
	var digest string
	batch.Queue(store.BuildDigest, r.Build.Watch).QueryRow(func(row pgx.Row) error { return row.Scan(&digest) })
	switch err := r.conn.SendBatch(ctx, batch).Close(); {
	case err != nil:
		return err
	case digest != r.Build.Digest:
		return &NeedsRebuild{"a function, type or view that it uses was changed"}
	case missing > 0:
		return ErrRowsMissing
	}
	return nil
}

// ResetPlanner undoes the settings of Steps, for a transaction that goes on to run the query itself.
func (r *Run) ResetPlanner(ctx context.Context) error { return r.conn.Do(ctx, plannerSettings, "on") }

func (r *Run) queueCleanup(batch *pgx.Batch) {
	if r.scratch.DeadRows++; r.scratch.DeadRows >= truncateAfter && len(r.scratch.Tables) > 0 {
		r.scratch.DeadRows = 0
		batch.Queue("TRUNCATE " + strings.Join(r.scratch.Tables, ", "))
		return
	}
	for _, table := range r.tables() {
		if table.Causes == nil || r.caused(table.Causes) {
			batch.Queue("DELETE FROM " + table.Name)
		}
	}
}

func (r *Run) committed() { r.conn.Scratch[r.uid] = &r.scratch }
