package fuzz

import (
	"context"
	"errors"
	"slices"
	"time"
)

// shrinker holds the smallest scenario known to fail.
type shrinker struct {
	player   player
	deadline time.Time
	best     scenario
	fault    *fault
	improved bool
}

// shrink simplifies a failing scenario until no single edit keeps the symptom, or the time is up.
// An attempt under way is not interrupted, so that it can clean up.
func shrink(ctx context.Context, p player, s scenario, found *fault, patience time.Duration) (scenario, *fault) {
	k := &shrinker{player: p, deadline: time.Now().Add(patience), best: s, fault: found, improved: true}
	k.best.transactions = s.transactions[:found.played]
	if i := slices.IndexFunc(s.summaries, func(d definition) bool { return d.name == found.summary }); i >= 0 {
		alone := k.best
		alone.summaries = s.summaries[i : i+1]
		k.try(ctx, alone)
	}
	for k.improved {
		k.improved = false
		k.dropParts(ctx)
		k.simplifyParts(ctx)
	}
	return k.best, k.fault
}

// try adopts the candidate if it fails in the same way.
func (k *shrinker) try(ctx context.Context, candidate scenario) bool {
	if ctx.Err() != nil || time.Now().After(k.deadline) {
		return false
	}
	found, ok := errors.AsType[*fault](k.player.play(ctx, candidate))
	if !ok || found.symptom != k.fault.symptom {
		return false
	}
	k.best, k.fault, k.improved = candidate, found, true
	return true
}

// draft returns a copy of the best scenario that is safe to edit.
func (k *shrinker) draft() scenario {
	s := k.best
	s.tables, s.views, s.summaries = slices.Clone(s.tables), slices.Clone(s.views), slices.Clone(s.summaries)
	s.rows, s.routines, s.transactions = slices.Clone(s.rows), slices.Clone(s.routines), slices.Clone(s.transactions)
	s.viewRoutines = slices.Clone(s.viewRoutines)
	for i := range s.transactions {
		s.transactions[i] = slices.Clone(s.transactions[i])
	}
	return s
}

func (k *shrinker) dropParts(ctx context.Context) {
	dropItems(ctx, k, func(s *scenario) *[]definition { return &s.summaries })
	dropItems(ctx, k, func(s *scenario) *[][]string { return &s.transactions })
	for i := range k.best.transactions {
		dropItems(ctx, k, func(s *scenario) *[]string { return &s.transactions[i] })
	}
	dropItems(ctx, k, func(s *scenario) *[]string { return &s.rows })
	dropItems(ctx, k, func(s *scenario) *[]string { return &s.viewRoutines })
	dropItems(ctx, k, func(s *scenario) *[]definition { return &s.views })
	dropItems(ctx, k, func(s *scenario) *[]string { return &s.routines })
	dropItems(ctx, k, func(s *scenario) *[]definition { return &s.tables })
}

// dropItems removes runs of a list's items, long runs first.
func dropItems[T any](ctx context.Context, k *shrinker, list func(*scenario) *[]T) {
	for run := len(*list(&k.best)); run > 0; run /= 2 {
		for start := 0; start < len(*list(&k.best)); {
			candidate := k.draft()
			items := list(&candidate)
			*items = slices.Delete(*items, start, min(start+run, len(*items)))
			if !k.try(ctx, candidate) {
				start += run
			}
		}
	}
}

func (k *shrinker) simplifyParts(ctx context.Context) {
	for i := range k.best.summaries {
		k.simplify(ctx, func(s *scenario) *string { return &s.summaries[i].body })
	}
	for i := range k.best.views {
		k.simplify(ctx, func(s *scenario) *string { return &s.views[i].body })
	}
	for i, statements := range k.best.transactions {
		for j := range statements {
			k.simplify(ctx, func(s *scenario) *string { return &s.transactions[i][j] })
		}
	}
}

func (k *shrinker) simplify(ctx context.Context, sketch func(*scenario) *string) {
	tried := map[string]bool{}
	adopt := func(simpler string) bool {
		sql := render(simpler)
		if tried[sql] {
			return false
		}
		tried[sql] = true
		candidate := k.draft()
		*sketch(&candidate) = simpler
		return k.try(ctx, candidate)
	}
	for again := true; again; {
		again = slices.ContainsFunc(simplifications(*sketch(&k.best)), adopt)
	}
}
