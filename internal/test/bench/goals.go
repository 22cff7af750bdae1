package main

import (
	"math"
	"strconv"
)

// goal is one row of the table of targets.
type goal struct {
	what   string
	figure func(figures) float64
	target target
}

// target is a bound on a figure. The zero target has none.
type target struct {
	words string
	met   func(float64) bool
}

func bound(words string, limit float64, met func(float64) bool) target {
	return target{words + " " + strconv.FormatFloat(limit, 'f', -1, 64), met}
}

func atLeast(limit float64) target {
	return bound("at least", limit, func(v float64) bool { return v >= limit })
}

func atMost(limit float64) target {
	return bound("at most", limit, func(v float64) bool { return v <= limit })
}

func under(limit float64) target {
	return bound("under", limit, func(v float64) bool { return v < limit })
}

var none = target{"0", func(v float64) bool { return v == 0 }}

func value(measure, contender string) func(figures) float64 {
	return func(f figures) float64 { return f.median(key{measure, contender}) }
}

// ratio divides one contender's median by another's.
func ratio(measure, of, over string) func(figures) float64 {
	return func(f figures) float64 { return f.median(key{measure, of}) / f.median(key{measure, over}) }
}

// pairedRatio is the median of the two contenders' ratios round by round, which a drifting machine disturbs less.
func pairedRatio(measure, of, over string) func(figures) float64 {
	return func(f figures) float64 {
		i, j := f.index(key{measure, of}), f.index(key{measure, over})
		if i < 0 || j < 0 {
			return math.NaN()
		}
		var ratios []float64
		for round, sample := range f[i].Samples {
			ratios = append(ratios, sample/f[j].Samples[round])
		}
		return median(ratios)
	}
}

// row returns what is measured, the figure, its target and the verdict.
func (g goal) row(f figures) []string {
	figure := g.figure(f)
	verdict := "**missed**"
	switch {
	case math.IsNaN(figure):
		verdict = "not measured"
	case g.target.met == nil:
		verdict = ""
	case g.target.met(figure):
		verdict = "met"
	}
	return []string{g.what, show(figure), g.target.words, verdict}
}

var memoryGoal = goal{"Peak memory of `run` in any workload, MB", value(peakMemory, ours), atMost(256)}

// highestMemory gathers the one figure that all workloads share.
func highestMemory(results map[string]result) figures {
	var highest figures
	for _, r := range results {
		if peak := memoryGoal.figure(r.Full); !math.IsNaN(peak) {
			highest.keepHighest(key{peakMemory, ours}, peak)
		}
	}
	return highest
}
