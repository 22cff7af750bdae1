package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
)

// Sources lists the captured tables.
func Sources(ctx context.Context, conn *database.Conn) ([]changes.Source, error) {
	return database.Structs[changes.Source](ctx, conn, `SELECT s.id, s.trimmed::text, s.by_row, summaryctl_private.outbox_sql(s.id), l.*
		FROM summaryctl_private.sources s, LATERAL (
			SELECT array_agg(attnum ORDER BY attnum), array_agg(rank ORDER BY attnum), array_agg(place ORDER BY attnum)
			FROM (SELECT attnum, place, dense_rank() OVER (ORDER BY wire) AS rank FROM summaryctl_private.slots WHERE source = s.id) l) l
		ORDER BY s.id`)
}

func outboxName(source int32) string { return fmt.Sprintf("summaryctl_private.outbox_%d", source) }

// Wires returns the wire format of each type.
func Wires(ctx context.Context, conn *database.Conn, types []uint32) ([]changes.Wire, error) {
	const operand = "\x01"
	wires, err := database.Structs[changes.Wire](ctx, conn, `SELECT 'pg_catalog.' || w.wire, t.oid, t.typarray, summaryctl_private.encode_sql(w.form, w.wire, $2),
		summaryctl_private.decode_sql(given.type, $2, false), summaryctl_private.decode_sql(given.type, $2, true)
		FROM unnest($1::oid[]) WITH ORDINALITY given(type, place), summaryctl_private.wire_of(given.type) w, pg_catalog.pg_type t
		WHERE t.oid = ('pg_catalog.' || w.wire)::regtype ORDER BY place`, types, operand)
	format := strings.NewReplacer("%", "%%", operand, "%[1]s").Replace
	for i, w := range wires {
		wires[i].Encode, wires[i].Decode, wires[i].DecodeInTarget = format(w.Encode), format(w.Decode), format(w.DecodeInTarget)
	}
	return wires, err
}

// Resolve makes a definition's view if it is missing, and notes renames. Parsing it locks the tables that it reads.
func Resolve(ctx context.Context, conn *database.Conn, definition int64, waiting func()) error {
	return RetryLocks(ctx, conn, waiting, func(timeout time.Duration) error {
		return conn.WithLockTimeout(ctx, timeout, func() error {
			return conn.Do(ctx, "SELECT summaryctl_private.resolve($1), summaryctl_private.note_renames($1)", definition)
		})
	})
}

// reconcileOnce makes one attempt, and reports whether the source's readers have to wait for another.
func reconcileOnce(ctx context.Context, conn *database.Conn, source int32, timeout time.Duration) (more bool, err error) {
	err = conn.WithLockTimeout(ctx, timeout, func() error {
		// Reading a partition that was attached may take long.
		return GivingWay(ctx, conn, func(ctx context.Context) error {
			return conn.Do(ctx, "SELECT summaryctl_private.reconcile($1)", source)
		})
	})
	if err != nil {
		return false, err
	}
	return database.Value[bool](ctx, conn, "SELECT summaryctl_private.is_behind($1)", source)
}

// TryReconcile is Reconcile for one source, but returns a lock conflict at once.
func TryReconcile(ctx context.Context, conn *database.Conn, source int32) error {
	more, err := reconcileOnce(ctx, conn, source, 50*time.Millisecond)
	if more {
		_, err = reconcileOnce(ctx, conn, source, 50*time.Millisecond)
	}
	return err
}

// Reconcile brings the capture of each source to what its readers need.
func Reconcile(ctx context.Context, conn *database.Conn, sources []int32, waiting func()) error {
	for _, source := range sources {
		for more := true; more; {
			err := RetryLocks(ctx, conn, waiting, func(timeout time.Duration) (err error) {
				more, err = reconcileOnce(ctx, conn, source, timeout)
				return err
			})
			if err != nil {
				return fmt.Errorf("update a source's triggers: %w", err)
			}
		}
	}
	return nil
}

// Untidy lists the sources that capture more, or less, than their summaries need.
func Untidy(ctx context.Context, conn *database.Conn) ([]int32, error) {
	return database.Values[int32](ctx, conn, "SELECT summaryctl_private.untidy()")
}

// Tidy removes the capture that no summary needs. Other mismatches are repaired by the summaries that read the source.
func Tidy(ctx context.Context, conn *database.Conn, waiting func()) error {
	sources, err := database.Values[int32](ctx, conn, `SELECT source FROM summaryctl_private.untidy() source
		WHERE NOT summaryctl_private.is_behind(source) OR source NOT IN (SELECT r.source FROM summaryctl_private.reads r)`)
	if err != nil {
		return err
	}
	return Reconcile(ctx, conn, sources, waiting)
}
