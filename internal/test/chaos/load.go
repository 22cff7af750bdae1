package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	writeEvery = 40 * time.Millisecond
	readEvery  = 4 * time.Millisecond // times the number of readers
	// blockedAfter is when a write or a read that has not returned counts as failed.
	blockedAfter = 30 * time.Second
)

// tally is what the writers and the readers have met with.
type tally struct {
	mu     sync.Mutex
	counts report
	seen   map[string]int64
}

func (t *tally) note(change func(*report)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.counts)
}

func (t *tally) seenBy(name string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen[name]
}

func (t *tally) fill(r *report) {
	t.note(func(c *report) {
		r.commits, r.excusedWrites, r.failedWrites, r.slowestStatement = c.commits, c.excusedWrites, c.failedWrites, c.slowestStatement
		r.reads, r.tornReads, r.freshReads, r.standbyReads = c.reads, c.tornReads, c.freshReads, c.standbyReads
		r.keyReads, r.heldKeys = c.keyReads, c.heldKeys
	})
}

// startLoad starts the writers, a reader for each summary, one of the keys, and one of the fresh views on each
// server. The first that meets a wrong calls fail.
func (w *world) startLoad(ctx context.Context, load *sync.WaitGroup, fail func(error)) {
	for writer := range writers {
		random := rand.New(rand.NewPCG(w.seed, uint64(1+writer)))
		load.Go(func() { fail(w.write(ctx, random, writer)) })
	}
	for _, s := range w.summaries {
		load.Go(func() { fail(w.read(ctx, s)) })
	}
	load.Go(func() { fail(w.readLots(ctx)) })
	for _, server := range []*postgres{&w.source, &w.standby} {
		load.Go(func() { fail(w.readFresh(ctx, server)) })
	}
}

func (w *world) write(ctx context.Context, random *rand.Rand, writer int) error {
	excused := func() { w.tally.note(func(r *report) { r.excusedWrites++ }) }
	err := w.source.repeat(ctx, writeEvery*time.Duration(w.slowdown), excused, func(ctx context.Context, conn *pgx.Conn) error {
		started := time.Now()
		if _, err := conn.Exec(ctx, "BEGIN; "+transaction(random, writer)+"; COMMIT"); err != nil {
			return err
		}
		w.tally.note(func(r *report) {
			r.commits, r.slowestStatement = r.commits+1, max(r.slowestStatement, time.Since(started))
		})
		return nil
	})
	if err == nil {
		return nil
	}
	w.tally.note(func(r *report) { r.failedWrites++ })
	return fmt.Errorf("a write failed while PostgreSQL was up: %w", err)
}

func (w *world) read(ctx context.Context, s summary) error {
	check := fmt.Sprintf("SELECT (%s) IS TRUE, COALESCE(sum(touches), 0)::bigint FROM %s", s.invariant, s.name)
	var last *pgx.Conn
	err := w.home(s).repeat(ctx, readEvery*time.Duration(w.slowdown*len(w.summaries)), func() {}, func(ctx context.Context, conn *pgx.Conn) (wrong error) {
		var holds bool
		var touches int64
		if err := conn.QueryRow(ctx, check).Scan(&holds, &touches); err != nil {
			return err
		}
		w.tally.note(func(r *report) {
			// A crash, which ends the session, may undo a commit that was not synchronous.
			if before := w.tally.seen[s.name]; conn == last && !s.purged && touches < before {
				wrong = wrongRead(fmt.Sprintf("it went back from %d touches to %d", before, touches))
			} else if !holds {
				wrong = wrongRead("it broke its invariant, " + s.invariant)
			}
			if wrong != nil {
				r.tornReads++
			}
			r.reads, w.tally.seen[s.name], last = r.reads+1, touches, conn
		})
		return wrong
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", s.name, err)
	}
	return nil
}

// wrongRead is an answer that no outage excuses.
type wrongRead string

func (e wrongRead) Error() string { return string(e) }
