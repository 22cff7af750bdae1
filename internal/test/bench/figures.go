package main

import (
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
)

// result is what is kept of one workload.
type result struct {
	Date    string  `json:"date"`
	Setting setting `json:"setting"`
	Seconds float64 `json:"seconds"`
	Full    figures `json:"full"`
}

// setting is where and how a result was measured.
type setting struct {
	Hardware string  `json:"hardware"`
	Postgres string  `json:"postgres"`
	PgIvm    string  `json:"pg_ivm,omitempty"`
	Scale    float64 `json:"scale"`
	Rounds   int     `json:"rounds"`
}

// key names a figure. The measure ends with its unit.
type key struct {
	Measure   string `json:"measure"`
	Contender string `json:"contender"`
}

type series struct {
	key
	Samples []float64 `json:"samples"`
}

// figures are in the order in which they were first recorded.
type figures []series

func (f figures) index(k key) int {
	return slices.IndexFunc(f, func(s series) bool { return s.key == k })
}

func (f *figures) add(k key, sample float64) {
	if f.index(k) < 0 {
		*f = append(*f, series{key: k})
	}
	s := &(*f)[f.index(k)]
	s.Samples = append(s.Samples, math.Round(sample*1000)/1000)
}

// keepHighest is for a figure that is the worst of all rounds, not their median.
func (f *figures) keepHighest(k key, sample float64) {
	f.add(k, sample)
	s := &(*f)[f.index(k)]
	s.Samples = []float64{slices.Max(s.Samples)}
}

// median is NaN for a figure that was not measured.
func (f figures) median(k key) float64 {
	if i := f.index(k); i >= 0 {
		return median(f[i].Samples)
	}
	return math.NaN()
}

// byMeasure brings each measure's contenders together.
func (f figures) byMeasure() figures {
	first := func(of series) int {
		return slices.IndexFunc(f, func(s series) bool { return s.Measure == of.Measure })
	}
	return slices.SortedStableFunc(slices.Values(f), func(a, b series) int { return first(a) - first(b) })
}

func median(samples []float64) float64 { return quantile(samples, 0.5) }

// quantile interpolates between the two nearest samples.
func quantile(samples []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	below, fraction := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(below)], sorted[min(int(below)+1, len(sorted)-1)]
	return low + fraction*(high-low)
}

// show rounds to about three digits.
func show(value float64) string {
	switch size := math.Abs(value); {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return "-"
	case size >= 100 || value == math.Trunc(value):
		return humanize.Comma(int64(math.Round(value)))
	case size >= 10:
		return strconv.FormatFloat(value, 'f', 1, 64)
	case size >= 1:
		return strconv.FormatFloat(value, 'f', 2, 64)
	}
	return strconv.FormatFloat(value, 'f', 3, 64)
}
