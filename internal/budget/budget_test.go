package budget

import (
	"context"
	"math"
	"testing"
	"time"
)

// play cuts whenever the budget allows, for a minute of a made-up clock, and returns the cores used and the cuts made.
func play(cores, perSecond float64, spenders []*Spender) (used float64, cuts int) {
	const cutting = 0.001
	b := Budget{Cores: cores}
	start := time.Now()
	applied := map[*Spender]time.Time{}
	for now, last := start, start; now.Sub(start) < time.Minute; cuts++ {
		b.Charge(now, cutting, int64(math.Round(perSecond*now.Sub(last).Seconds())), spenders)
		used, last = used+cutting, now
		for _, s := range spenders {
			if now.Sub(applied[s]) >= Interval(s.Cost, s.Share) {
				used, applied[s] = used+s.Cost, now
			}
		}
		if now = now.Add(2 * time.Millisecond); b.Due().After(now) {
			now = b.Due()
		}
	}
	return used / 60, cuts
}

func ordinary(count int) (spenders []*Spender) {
	for range count {
		spenders = append(spenders, &Spender{Cost: 0.001})
	}
	return spenders
}

func TestSmallBatchesStayWithinTheBudget(t *testing.T) {
	for name, spenders := range map[string][]*Spender{
		"one": ordinary(1), "twenty": ordinary(20), "costly alone": {{Cost: 0.2}}, "both": append(ordinary(20), &Spender{Cost: 0.03}),
	} {
		for perSecond, want := range map[float64]float64{200: 0.15, 3000: 0.5} {
			if used, _ := play(0.5, perSecond, spenders); used > want*1.15 || used < want*0.45 {
				t.Errorf("%s, at %g changes a second: they take %.2f cores, and may take %g", name, perSecond, used, want)
			}
		}
	}
}

func TestCostlySummaryBarelySlowsTheOthers(t *testing.T) {
	_, alone := play(0.5, 200, ordinary(20))
	if _, beside := play(0.5, 200, append(ordinary(20), &Spender{Cost: 2})); beside < alone*2/3 {
		t.Errorf("they get %d batches beside it, and %d alone", beside, alone)
	}
}

func TestBacklogIsNotSlowed(t *testing.T) {
	costly := &Spender{Cost: 2}
	if _, cuts := play(0.5, 1000*backlog, append(ordinary(20), costly)); cuts < 29000 || costly.Share != 0 {
		t.Errorf("%d cuts, and a share of %g", cuts, costly.Share)
	}
}

func TestLargeBatchDoesNotSetTheFixedCost(t *testing.T) {
	if got := FixedCost(0, 3, 50000); got != 0 {
		t.Errorf("it became %g", got)
	}
}

// Spacing batches makes them larger and slower. That must not be a reason to space them further.
func TestFixedCostIsFoundUnderLoad(t *testing.T) {
	const perChange, perSecond = 0.00004, 2000
	for _, fixed := range []float64{0.0015, 0.03} {
		estimate := 0.1 // of a cold start
		for range 200 {
			changes := perSecond * Interval(estimate, 0.25).Seconds()
			estimate = FixedCost(estimate, fixed+perChange*changes, int64(changes))
		}
		if estimate < fixed/2 || estimate > fixed*1.5 {
			t.Errorf("a fixed cost of %g s is taken for %g", fixed, estimate)
		}
	}
}

func TestCostlyBatchPassesItsTurnOn(t *testing.T) {
	turns := make(Turns, 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range 2 {
		end, err := turns.Take(ctx)
		if err != nil {
			t.Fatal(err)
		}
		defer end()
	}
}
