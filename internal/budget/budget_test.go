package budget

import (
	"testing"
	"time"
)

// play cuts whenever the budget allows, for a minute of a made-up clock, and returns the cores used and the cuts made.
func play(cores float64, changes int64, spenders []*Spender) (used float64, cuts int) {
	const cutting = 0.001
	b := Budget{Cores: cores}
	start := time.Now()
	applied := map[*Spender]time.Time{}
	for now := start; now.Sub(start) < time.Minute; cuts++ {
		b.Charge(now, cutting, changes, spenders)
		used += cutting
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
		if used, _ := play(0.25, 5, spenders); used > 0.26 || used < 0.12 {
			t.Errorf("%s: they take %.2f cores of 0.25", name, used)
		}
	}
}

func TestCostlySummaryBarelySlowsTheOthers(t *testing.T) {
	_, alone := play(0.25, 5, ordinary(20))
	if _, beside := play(0.25, 5, append(ordinary(20), &Spender{Cost: 2})); beside < alone*2/3 {
		t.Errorf("they get %d batches beside it, and %d alone", beside, alone)
	}
}

func TestBacklogIsNotSlowed(t *testing.T) {
	costly := &Spender{Cost: 2}
	if _, cuts := play(0.25, backlog, append(ordinary(20), costly)); cuts < 29000 || costly.Share != 0 {
		t.Errorf("%d cuts, and a share of %g", cuts, costly.Share)
	}
}

func TestLargeBatchDoesNotRaiseTheFixedCost(t *testing.T) {
	if got := FixedCost(0.001, 3, 50000); got != 0.001 {
		t.Errorf("it became %g", got)
	}
}
