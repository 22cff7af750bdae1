package apply

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// run is one execution of a plan. Delivered changes reach its statement as arrays, or through temporary tables if there
// are too many. A summary in the source database reads the outbox instead of using such tables.
type run struct {
	*program
	conn   *database.Conn
	remote bool
	inputs []input

	topsUp   bool             // it reads the outbox rows that since does not see
	inOutbox bool             // all its changes come from the outbox
	staged   bool             // chunks go through temporary tables
	since    changes.Snapshot // of the position, or of the last delivered batch

	earlier, later time.Time
	stale          []uint32 // partitions whose rows are subtracted and read again
	changes        int64

	held store.Held // after the run
	move *plan.Move // set if others were held before it
}

func (r *run) keys() store.Keys {
	if r.compiled.Keyed == nil {
		return store.Keys{}
	}
	return r.held.Keys(r.compiled.Keyed.Type)
}

// input is the changes to one source.
type input struct {
	chunks  []changes.Chunk
	arrays  *arrays
	stage   string
	changed bool
	reread  []string // the stale partitions that still belong to it
}

const (
	// mostArrayBytes is the largest size of delivered changes that is passed as array parameters.
	mostArrayBytes = 4 << 20
	// mostBatches limits how many variants of the statement are cached, one for each set of changed inputs.
	mostBatches = 12
)

func (p *program) newRun(s store.Sessions, from store.Position) *run {
	return &run{
		program: p, conn: s.Target, remote: s.Remote(), inputs: make([]input, len(p.readers)),
		topsUp: len(p.Plan.Reads) > 0, since: from.Snapshot, earlier: from.Clock, later: from.Clock, held: from.Held,
	}
}

// deliver adds the chunks that lead to a position, and chooses how to pass them to the statement.
func (r *run) deliver(chunks []changes.Chunk, to store.Position) error {
	var size int64
	for _, chunk := range chunks {
		size += chunk.Data.Len()
	}
	// Parameters are in the client's encoding, as the statement's text is.
	awkward := size > mostArrayBytes || r.conn.PgConn().ParameterStatus("server_encoding") != "UTF8"
	if r.later = to.Clock; !r.remote && !r.staged && (r.inOutbox || awkward && size > 0) {
		r.inOutbox, r.topsUp = true, true
		return nil
	}
	r.since, r.staged = to.Snapshot, r.staged || awkward
	for i, reader := range r.readers {
		in := &r.inputs[i]
		in.chunks = slices.DeleteFunc(slices.Clone(chunks), func(c changes.Chunk) bool { return c.Source != reader.Source })
		if in.arrays = newArrays(reader); len(in.chunks) > 0 && !r.staged {
			if err := r.filter(i, in.arrays); err != nil {
				return err
			}
			in.changed = in.arrays.rows > 0
		}
	}
	return nil
}

// addOutbox adds the outbox changes that a survey found after since.
func (r *run) addOutbox(ctx context.Context, found store.Survey, position store.Position) (err error) {
	if found.Fingerprint != position.Fingerprint || !found.Reaches {
		if r.inOutbox {
			return ErrCaptureChanged
		}
		return GapCaptureChanged
	}
	for i, source := range found.Sources {
		in, reader := &r.inputs[i], r.readers[i]
		in.changed, r.changes = in.changed || source.Changes > 0, r.changes+source.Changes
		switch {
		case len(source.Stale) == 0:
		case !r.Plan.ByPartition || slices.Contains(source.Stale, 0):
			return needsReload(reader)
		case !r.inOutbox:
			return GapPartitionsChanged
		default:
			r.stale = source.Stale
			if in.reread, err = reader.MemberNames(ctx, r.conn, source.Stale); err != nil {
				return err
			}
		}
	}
	return nil
}

func needsReload(reader builds.Reader) error {
	return &NeedsRebuild{reader.Table.Name + " was truncated or lost a partition, or some of its changes were not captured"}
}

func (r *run) changed() bool {
	return slices.ContainsFunc(r.inputs, func(in input) bool { return in.changed })
}

// expectedLocks adds the tables that the run is likely to read. Locking all partitions needlessly can be expensive.
func (r *run) expectedLocks(held []string) []string {
	for _, at := range r.Plan.Reads {
		if reader := r.readers[at]; !reader.Table.Partitioned {
			held = withNew(held, reader.Lockable())
		}
	}
	return held
}

// locks adds the tables that the run does read.
func (r *run) locks(held []string) []string {
	for _, at := range r.batch(false).Reads {
		held = withNew(held, r.readers[at].Lockable())
	}
	for _, in := range r.inputs {
		for _, partition := range in.reread {
			held = withNew(held, "ONLY "+partition)
		}
	}
	return held
}

func withNew(items []string, item string) []string {
	if slices.Contains(items, item) {
		return items
	}
	return append(items, item)
}

// The first parameters of every statement. The arrays follow.
const (
	sinceParameter = "$1::pg_snapshot"
	staleParameter = "$4::oid[]"
	clockQuery     = "SELECT $2::timestamptz AS earlier, $3::timestamptz AS later"
)

var parameterTypes = []uint32{pgtype.TextOID, pgtype.TextOID, pgtype.TextOID, pgtype.TextOID}

// batch returns the steps for the inputs that changed. Once the cache is full, it returns those for all inputs.
func (r *run) batch(deleteFirst bool) plan.Batch {
	if keys := r.keys(); !r.program.held.Equal(keys) {
		r.program.held = keys
		clear(r.batches)
	}
	ticks := r.Plan.Clock && !r.later.Equal(r.earlier)
	changed := make([]bool, len(r.inputs))
	for i, in := range r.inputs {
		changed[i] = in.changed || r.move != nil && r.move.Rows[i] != ""
	}
	name := func() string { return fmt.Sprint(changed, ticks, r.topsUp, r.inOutbox, r.staged, deleteFirst) }
	if _, known := r.batches[name()]; !known && len(r.batches) >= mostBatches && !r.staged {
		changed = slices.Repeat([]bool{true}, len(changed))
	}
	if len(r.stale) > 0 || r.move != nil {
		return r.Plan.Batch(r.bindings(changed, ticks), deleteFirst) // it names partitions or keys
	}
	if _, known := r.batches[name()]; !known {
		r.batches[name()] = r.Plan.Batch(r.bindings(changed, ticks), deleteFirst)
	}
	return r.batches[name()]
}

func (r *run) bindings(changed []bool, ticks bool) plan.Bindings {
	b := plan.Bindings{Changes: make([]string, len(changed)), Clock: clockQuery, Ticks: ticks, Keys: plan.Keys{Covered: r.keys().Others(), Move: r.move}}
	if len(r.stale) > 0 {
		b.Partitions = staleParameter
	}
	parameter := len(parameterTypes)
	for i, reader := range r.readers {
		var parts []string
		switch names, _ := reader.WireColumns(); {
		case r.staged && r.inputs[i].stage == "":
			parts = append(parts, reader.NoChanges())
		case r.staged:
			parts = append(parts, reader.Decoded(r.inputs[i].stage, r.remote))
		case !r.inOutbox:
			numbers := make([]string, len(names))
			for at := range names {
				parameter++
				numbers[at] = "unnest($" + strconv.Itoa(parameter) + ") AS " + names[at]
			}
			parts = append(parts, reader.Decoded("(SELECT "+strings.Join(numbers, ", ")+") delivered", r.remote))
		}
		if r.topsUp {
			parts = append(parts, reader.Pending(sinceParameter, "(part = ANY ("+staleParameter+")) IS NOT TRUE"))
		}
		for _, partition := range r.inputs[i].reread {
			parts = append(parts, reader.RowsOf(partition))
		}
		if b.Sources = append(b.Sources, reader.Rows()); changed[i] {
			b.Changes[i] = strings.Join(parts, "\nUNION ALL ")
		}
	}
	return b
}

// apply runs the plan in the open transaction, whose settings are the batch's.
func (r *run) apply(ctx context.Context, deleteFirst bool) error {
	if err := r.stage(ctx); err != nil {
		return err
	}
	steps := func(ctx context.Context) error {
		for _, step := range r.batch(deleteFirst).Steps {
			if err := r.execute(ctx, step.SQL); err != nil {
				return err
			}
		}
		return nil
	}
	var err error
	if r.topsUp && r.move == nil && len(r.locks(nil)) > 0 {
		err = store.GivingWay(ctx, r.conn, steps)
	} else {
		err = steps(ctx)
	}
	if err != nil || !r.remote && len(r.Watch) == 0 {
		return err
	}
	return checkDigest(ctx, r.conn, r.Build)
}

func (r *run) execute(ctx context.Context, sql string) error {
	stale := strings.ReplaceAll(strings.Trim(fmt.Sprint(r.stale), "[]"), " ", ",")
	types, formats := slices.Clone(parameterTypes), make([]int16, len(parameterTypes))
	values := [][]byte{
		[]byte(r.since.String()), []byte(r.earlier.Format(time.RFC3339Nano)), []byte(r.later.Format(time.RFC3339Nano)), []byte("{" + stale + "}"),
	}
	for _, in := range r.inputs {
		if !r.staged && !r.inOutbox {
			for _, column := range in.arrays.columns {
				types, formats, values = append(types, column.arrayType), append(formats, pgtype.BinaryFormatCode), append(values, column.encoded(in.arrays.rows))
			}
		}
	}
	row, err := r.conn.Prepared(ctx, sql, types, values, formats)
	if err == nil && string(row[0]) != "0" {
		err = ErrRowsMissing
	}
	return err
}
