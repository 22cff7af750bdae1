// Package budget spaces batches so that their fixed cost stays within one share of the database server.
//
// A batch costs about a millisecond however few changes it has, so the producer limits how often it cuts one. A summary
// with expensive batches gets an equal share of the budget and spaces its own batches, so that it does not slow the
// others. Neither limit delays a backlog or a wait. Only a busy database uses the whole budget; one with few writes uses a
// part of it.
package budget

import (
	"context"
	"math"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
)

const (
	// The assumed cost of one change is the lesser of these: a fraction of the fixed cost, and a time in seconds.
	changeShare   = 0.02
	changeSeconds = 0.0001
	// backlog is the number of changes from which a batch is followed at once by the next.
	backlog = 2000
	// costly is the fixed cost, in seconds, from which a summary spaces its own batches.
	costly = 0.015
	// busy is the changes per second at which the whole budget is used. quietPart is the fraction used at low rates.
	busy      = 2000
	quietPart = 0.3
	// longest bounds the lag that the budget adds.
	longest = 5 * time.Second
	// credit is how far back unused time counts, so that an occasional write never waits.
	credit = 250 * time.Millisecond
	// lookEvery is how often Hold checks for a waiter.
	lookEvery = 10 * time.Millisecond
)

// FixedCost updates the estimate of a batch's fixed cost, in seconds, with one more measurement. It falls at once and
// rises slowly, since a batch's time includes waits for the network and for a core.
func FixedCost(estimate, took float64, changes int64) float64 {
	fixed := max(took/(1+changeShare*float64(changes)), took-changeSeconds*float64(changes))
	if estimate == 0 && changes < backlog {
		return fixed
	}
	return min(estimate*1.03, fixed)
}

// Spender is a summary that batches are sent to.
type Spender struct {
	// Cost is the fixed cost of its batches, in seconds.
	Cost float64
	// Share is the most cores that it may use, or zero if the producer's pace limits it enough.
	Share float64
}

// Budget tracks what the producer's batches have cost.
type Budget struct {
	Cores float64

	cutting float64                // the fixed cost of a cut
	active  map[*Spender]time.Time // when each was last sent a batch
	due     time.Time
	rate    float64 // recent changes per second
	cutAt   time.Time
}

// Charge records the cost of a cut that has just ended, and sets its recipients' shares.
func (b *Budget) Charge(now time.Time, took float64, changes int64, recipients []*Spender) {
	if b.active == nil {
		b.active = map[*Spender]time.Time{}
	}
	for _, s := range recipients {
		b.active[s] = now
	}
	var apart int
	for s, at := range b.active {
		if now.Sub(at) > longest {
			delete(b.active, s)
		} else if s.Cost > costly {
			apart++
		}
	}
	cores := b.allowance(now, changes)
	share := cores / float64(len(b.active)+1) // the producer has one too
	b.cutting = FixedCost(b.cutting, took, changes)
	cost := b.cutting
	for _, s := range recipients {
		if s.Share = 0; s.Cost <= costly {
			cost += s.Cost
		} else if changes < backlog {
			s.Share = share
		}
	}
	if earliest := now.Add(-credit); b.due.Before(earliest) {
		b.due = earliest
	}
	if b.due = b.due.Add(Interval(cost, cores-share*float64(apart))); changes >= backlog {
		b.Forgive()
	}
}

// allowance counts a cut's changes, and returns the cores that may be spent at the present rate of writes.
func (b *Budget) allowance(now time.Time, changes int64) float64 {
	const memory = 0.5 // seconds
	b.rate, b.cutAt = b.rate*math.Exp(-now.Sub(b.cutAt).Seconds()/memory)+float64(changes)/memory, now
	return b.Cores * min(max(b.rate/busy, quietPart), 1)
}

// Due returns when the next cut may begin.
func (b *Budget) Due() time.Time { return b.due }

// Forgive lets the next cut begin at once.
func (b *Budget) Forgive() { b.due = time.Now() }

// Interval returns the time between batches that keeps their cost within the given cores. Zero cores means no limit.
func Interval(cost, cores float64) time.Duration {
	if cores == 0 {
		return 0
	}
	return time.Duration(min(cost/cores, longest.Seconds()) * float64(time.Second))
}

// Hold sleeps until the given time, or until somebody waits for a summary.
func Hold(ctx context.Context, until time.Time, isAwaited func(context.Context) (bool, error)) error {
	for time.Until(until) > lookEvery {
		if awaited, err := isAwaited(ctx); err != nil || awaited {
			return err
		}
		if err := database.Sleep(ctx, lookEvery); err != nil {
			return err
		}
	}
	return database.Sleep(ctx, time.Until(until))
}
