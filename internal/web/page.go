package web

import (
	"context"
	"html/template"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/summaryctl/summaryctl/summaries"
)

var pageTemplate = template.Must(template.New("page.html").Funcs(template.FuncMap{
	"count": humanize.Comma,
	"bytes": func(n int64) string { return humanize.IBytes(uint64(n)) },
	"short": short,
	"utc":   func(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" },
}).ParseFS(assets, "assets/page.html"))

// page is all that the template can reach. No field holds an error's message, since that may quote a row.
type page struct {
	Now        time.Time
	Unreadable bool
	Warnings   []string
	Tally      []tally
	Graph      graph
	Cards      []card
}

type tally struct {
	State string
	Count int
}

type card struct {
	Name, State, Maintenance, Strategy, Target             string
	StallCause, FreshView, FrozenColumn, FrozenBefore, Key string
	Feed                                                   bool
	Lag, Busy                                              time.Duration
	Pending, PerSecond, Rebuilds, StateBytes, HeldKeys     int64
	Plot                                                   plot
	Plan                                                   *summaries.Operator
	HasError                                               bool
	Exception                                              *exception
}

type exception struct {
	SQLState, Condition string
	Tries               int
	Since               time.Time
}

func (s *Server) servePage(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readWithin)
	defer cancel()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	p, err := s.readPage(ctx)
	if err != nil {
		s.log.Debug("cannot read the status", "error", err)
		p = page{Now: time.Now(), Unreadable: true}
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	if err := pageTemplate.Execute(w, p); err != nil {
		s.log.Debug("cannot send the status page", "error", err)
	}
}

func (s *Server) readPage(ctx context.Context) (page, error) {
	status, err := s.client.Status(ctx)
	if err != nil {
		return page{}, err
	}
	queue, err := s.client.Exceptions(ctx)
	if err != nil {
		return page{}, err
	}
	exceptions := map[string]*exception{}
	for _, e := range queue {
		if !e.Held {
			exceptions[e.Summary] = &exception{e.SQLState, condition(e.SQLState), e.Tries, e.FailedAt}
		}
	}
	p := page{Now: time.Now(), Warnings: status.Warnings, Graph: drawGraph(status)}
	counts := map[string]int{}
	for _, summary := range status.Summaries {
		counts[summary.State]++
		samples := s.history.upTo(summary, p.Now)
		c := card{
			Name: summary.Name, State: summary.State, Maintenance: summary.Maintenance, Strategy: summary.Strategy, Target: summary.Target,
			Lag: seconds(summary.LagSeconds), Busy: seconds(summary.BusySeconds), Pending: summary.PendingChanges, PerSecond: int64(math.Round(rate(samples))),
			Rebuilds: summary.Rebuilds, StateBytes: summary.StateBytes, Plot: plotLag(samples),
			StallCause: summary.StallCause, FreshView: summary.FreshView, FrozenColumn: summary.FrozenColumn, FrozenBefore: summary.FrozenBefore,
			HasError: summary.Error != "", Exception: exceptions[summary.Name], Key: summary.Key, HeldKeys: summary.HeldKeys, Feed: summary.Feed,
		}
		// One that is not built yet, or was dropped a moment ago, has no plan.
		if plan, err := s.client.Explain(ctx, summary.Name); err == nil {
			c.Plan = plan.Root
		}
		p.Cards = append(p.Cards, c)
	}
	// Those in trouble come first.
	slices.SortStableFunc(p.Cards, func(a, b card) int { return slices.Index(states, b.State) - slices.Index(states, a.State) })
	for _, state := range states {
		if counts[state] > 0 {
			p.Tally = append(p.Tally, tally{state, counts[state]})
		}
	}
	return p, nil
}

// short prints a duration to about three digits.
func short(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}
