package main

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// timeChange commits a write, and polls a query of the summary until its value changes. A summary never shows part
// of a transaction, so the whole write is then visible. It returns the milliseconds before and after the commit.
func (s *site) timeChange(write, query string) (writing, catchingUp float64) {
	before := s.number(query)
	writing = timed(func() { s.exec(write) })
	committed := time.Now()
	for s.number(query) == before {
		waited := time.Since(committed)
		if waited > patience || s.run != nil && !s.run.Running() {
			failf("after %s, the summary does not show: %s%s", waited.Round(time.Second), write, s.runLog())
		}
		// An error of a hundredth is cheaper than the CPU that closer polling would take from the consumer.
		s.t.sleep(max(pollPause, waited/100))
	}
	return writing, milliseconds(time.Since(committed))
}

const pollPause = 500 * time.Microsecond

// jittered is a random pause of that mean, so that writes do not fall into step with the producer's polling.
func jittered(mean time.Duration) time.Duration { return mean/2 + rand.N(mean) }

// probe measures commit-to-visible latency under a load, with orders that have a row of the summary to themselves.
type probe struct {
	*site
	writer *pgx.Conn
}

const (
	probeInsert = "INSERT INTO orders (customer_id, product_id, cents) VALUES (0, 1, 1)"
	// Read backwards, so that the observer does not fill a core with the dead versions behind an open transaction.
	probeCount = "SELECT orders FROM totals WHERE region BETWEEN 0 AND 0 ORDER BY region DESC LIMIT 1"
	probePause = 10 * time.Millisecond
	// warmUp is left out of a sample. Without it, waking from idle would be the p99 of every short one.
	warmUp = time.Second
)

// lagsUnder returns the latency of each probe, in milliseconds. Probes do not wait for one another, so a stall
// weighs on the percentiles for as long as it lasts.
func (p probe) lagsUnder(l load) (lags []float64, achieved throughput) {
	var (
		committed, seen []time.Time
		loadEnded       atomic.Bool
		probesEnded     atomic.Bool
		loadErr         error
		probeErr        error
		background      sync.WaitGroup
	)
	before := p.number(probeCount)
	l.duration += warmUp
	background.Go(func() {
		defer loadEnded.Store(true)
		loadErr = catch(func() { achieved = p.drive(l) })
	})
	background.Go(func() {
		defer probesEnded.Store(true)
		for probeErr == nil && !loadEnded.Load() {
			time.Sleep(jittered(probePause))
			if _, probeErr = p.writer.Exec(p.t.ctx, probeInsert); probeErr == nil {
				committed = append(committed, time.Now())
			}
		}
	})
	pollErr := catch(func() {
		for deadline := time.Now().Add(l.duration + patience); !probesEnded.Load() || len(seen) < len(committed); {
			for visible := int(p.number(probeCount) - before); len(seen) < visible; {
				seen = append(seen, time.Now())
			}
			if time.Now().After(deadline) || !p.run.Running() {
				failf("the summary stopped at %d probes%s", len(seen), p.runLog())
			}
			p.t.sleep(2 * pollPause)
		}
	})
	background.Wait()
	must(errors.Join(loadErr, probeErr, pollErr))
	for i, at := range committed {
		if at.Sub(committed[0]) >= warmUp {
			lags = append(lags, max(0, milliseconds(seen[i].Sub(at))))
		}
	}
	if len(lags) == 0 {
		failf("no probe committed after the warm-up")
	}
	return lags, achieved
}
