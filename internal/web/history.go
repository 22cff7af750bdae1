package web

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/summaries"
)

const (
	sampleEvery = 2 * time.Second
	sampleLife  = 10 * time.Minute
)

type sample struct {
	at      time.Time
	lag     float64
	applied int64
}

// history keeps each summary's recent samples, oldest first.
type history struct {
	mu      sync.Mutex
	samples map[string][]sample
}

// record samples until ctx ends.
func (h *history) record(ctx context.Context, read func(context.Context) (*summaries.Status, error)) {
	for {
		started := time.Now()
		if status, err := read(ctx); err == nil {
			h.add(status, time.Now())
		}
		// Counting a large backlog is slow, and must not compete with applying it.
		if database.Sleep(ctx, max(sampleEvery, 10*time.Since(started))) != nil {
			return
		}
	}
}

func (h *history) add(status *summaries.Status, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	kept := map[string][]sample{}
	for _, s := range status.Summaries {
		recent := slices.DeleteFunc(h.samples[s.Name], func(old sample) bool { return now.Sub(old.at) > sampleLife })
		kept[s.Name] = append(recent, sample{now, s.LagSeconds, s.AppliedChanges})
	}
	h.samples = kept
}

// upTo returns a summary's samples, ending with its present status.
func (h *history) upTo(s summaries.SummaryStatus, now time.Time) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append(slices.Clone(h.samples[s.Name]), sample{now, s.LagSeconds, s.AppliedChanges})
}

// rate returns the changes applied per second over the last minute.
func rate(samples []sample) float64 {
	last := samples[len(samples)-1]
	first := samples[slices.IndexFunc(samples, func(s sample) bool { return last.at.Sub(s.at) <= time.Minute })]
	return float64(max(0, last.applied-first.applied)) / max(1, last.at.Sub(first.at).Seconds())
}

// plot is a line in a box of 100 by 100, whose right edge is the present.
type plot struct {
	Line, Area string
	Top, Span  time.Duration
}

func plotLag(samples []sample) plot {
	now := samples[len(samples)-1].at
	p := plot{Top: 100 * time.Millisecond, Span: max(30*time.Second, now.Sub(samples[0].at).Round(time.Second))}
	for _, s := range samples {
		p.Top = max(p.Top, seconds(s.lag))
	}
	x := func(s sample) float64 { return max(0, 100-100*now.Sub(s.at).Seconds()/p.Span.Seconds()) }
	points := make([]string, len(samples))
	for i, s := range samples {
		points[i] = fmt.Sprintf("%.2f,%.2f", x(s), 99-96*s.lag/p.Top.Seconds())
	}
	p.Line = strings.Join(points, " ")
	p.Area = fmt.Sprintf("%.2f,100 %s 100,100", x(samples[0]), p.Line)
	return p
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
