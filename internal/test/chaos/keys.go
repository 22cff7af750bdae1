package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
)

// Two more summaries have a key, the lot of an account, and one reads the other. Through all faults a bad row holds one
// of the first lots, and now and then it moves to another. The last lot is never held.
const (
	lots = 6

	lotsSchema = `CREATE TABLE tolls (account int PRIMARY KEY, per int NOT NULL); INSERT INTO tolls VALUES (0, 1);
		CREATE TABLE held_rows (rows text PRIMARY KEY)`
	lotsQuery = `SELECT id %% %d AS lot, count(*) AS accounts, sum(balance) - sum(COALESCE(booked, 0)) AS opened, sum(touches / %s) AS touches
		FROM accounts LEFT JOIN tolls t ON t.account = id LEFT JOIN (SELECT account, sum(amount) AS booked FROM ledger GROUP BY account) l ON l.account = id GROUP BY 1`
)

var (
	// soundLots is what the lots would be with no bad row.
	soundLots = fmt.Sprintf(lotsQuery, lots, "1")
	// A held lot is exact too, as of an earlier snapshot.
	lotsInvariant = fmt.Sprintf("count(*) = %d AND bool_and(opened = accounts * %d) AND sum(accounts) = %d", lots, opening, accounts)

	keyedSummaries = []summary{
		{name: "lots", query: fmt.Sprintf(lotsQuery, lots, "COALESCE(per, 1)")},
		{name: "lots_again", query: "SELECT lot, accounts, opened, touches FROM lots"},
	}
)

func (w *world) openLots(ctx context.Context) error {
	if err := execute(ctx, w.source.url(), lotsSchema); err != nil {
		return err
	}
	for _, s := range keyedSummaries {
		if err := w.callWithoutTarget(ctx, "create", s.name, feedFlag(s.name), "--key", "lot", "--fresh-view", s.freshView(), "--query", s.query); err != nil {
			return err
		}
	}
	return nil
}

// moveBadRow does not wait, so that the next fault meets one key being healed and another being held.
func (w *world) moveBadRow(ctx context.Context) error {
	w.badLot = (w.badLot + 1 + w.random.IntN(lots-2)) % (lots - 1)
	w.tally.note(func(r *report) { r.heldKeys++ })
	return execute(ctx, w.source.url(), fmt.Sprintf("SET synchronous_commit = on; UPDATE tolls SET account = %d, per = 0; DELETE FROM held_rows", w.badLot))
}

// checkLots waits until only the bad lot is held and the others have caught up, and checks that its rows stand still.
func (w *world) checkLots(ctx context.Context) error {
	var now int64
	others := fmt.Sprintf("SELECT sum(touches)::bigint FROM %%s WHERE lot <> %d", w.badLot)
	if err := w.queryRow(ctx, fmt.Sprintf(others, "("+soundLots+") q"), &now); err != nil {
		return err
	}
	settled := fmt.Sprintf(`SELECT (%s) >= %d AND (SELECT array_agg(key) FROM summaryctl.exceptions WHERE summary ^@ 'public.lots') IS NOT DISTINCT FROM '{%d, %[3]d}'`,
		fmt.Sprintf(others, "lots_again"), now, w.badLot)
	for deadline, is := time.Now().Add(w.patience), false; !is; {
		if time.Now().After(deadline) {
			status, _ := w.ctl.Call(ctx, "", "status", "lots", "lots_again") // only to explain the failure
			return fmt.Errorf("the lots other than %d have not caught up, or are held:\n%s%s", w.badLot, status.Stdout, status.Stderr)
		}
		if err := errors.Join(w.queryRow(ctx, settled, &is), sleep(ctx, 20*time.Millisecond)); err != nil {
			return err
		}
	}
	// The commit also makes the hold durable.
	var versions int
	err := execute(ctx, w.source.url(), fmt.Sprintf("SET synchronous_commit = on; INSERT INTO held_rows SELECT l::text FROM lots l WHERE lot = %d ON CONFLICT DO NOTHING", w.badLot))
	if err = errors.Join(err, w.queryRow(ctx, "SELECT count(*) FROM held_rows", &versions)); err == nil && versions != 1 {
		err = fmt.Errorf("the held lot %d has had %d different rows", w.badLot, versions)
	}
	return err
}

// readLots checks each table's invariant, and compares a fresh read of the last lot with the query in the same snapshot.
func (w *world) readLots(ctx context.Context) error {
	turn := 0
	err := w.source.repeat(ctx, 2*readFreshEvery*time.Duration(w.slowdown), func() {}, func(ctx context.Context, conn *pgx.Conn) error {
		turn++
		s := keyedSummaries[turn%len(keyedSummaries)]
		results, err := conn.PgConn().Exec(ctx, fmt.Sprintf(`BEGIN READ ONLY; %s; SELECT (SELECT %s FROM %s),
			(SELECT f::text FROM %s(%d) f) = (SELECT q::text FROM (%s) q WHERE lot = %[5]d); COMMIT`,
			betweenMigrations, lotsInvariant, s.name, s.freshView(), lots-1, soundLots)).ReadAll()
		if err != nil {
			return err
		}
		w.tally.note(func(r *report) { r.keyReads++ })
		if row := results[2].Rows[0]; string(row[0]) != "t" || string(row[1]) != "t" {
			w.tally.note(func(r *report) { r.tornReads++ })
			return wrongRead(fmt.Sprintf("%s keeps its invariant: %s; its last lot equals the query: %s", s.name, row[0], row[1]))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read the lots: %w", err)
	}
	return nil
}

func (w *world) keyFaults() []fault {
	lastLot := strconv.Itoa(lots - 1)
	return []fault{
		{"rebuild with a held key", anyStream, func(ctx context.Context) error { return w.call(ctx, "rebuild", "lots", "lots_again") }},
		{"rebuild and verify of one key", anyStream, func(ctx context.Context) error {
			return errors.Join(w.call(ctx, "rebuild", "lots", "--key", lastLot), w.call(ctx, "verify", "lots", "--key", lastLot))
		}},
	}
}
