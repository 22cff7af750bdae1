package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/feed"
	"github.com/summaryctl/summaryctl/summaries"
)

// liveTable is a subscriber's copy of a table. A row is its cells, joined by a byte that no text has.
type liveTable struct {
	pending map[string]int // since the last commit
	isReset bool
	next    []string // the columns from that reset

	mu      sync.Mutex
	columns []string
	rows    map[string]int
	held    int
	changed bool
}

func (t *liveTable) take(event summaries.Event) error {
	switch event.Type {
	case feed.Reset:
		t.pending, t.isReset, t.next = map[string]int{}, true, event.Columns
	case feed.Change:
		t.count(event.Old, -1)
		t.count(event.New, 1)
	case feed.Commit:
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.isReset {
			t.rows, t.columns = map[string]int{}, t.next
		}
		for row, n := range t.pending {
			if t.rows[row] += n; t.rows[row] == 0 {
				delete(t.rows, row)
			}
		}
		t.changed = t.changed || t.isReset || len(t.pending) > 0 || t.held != len(event.Held)
		t.pending, t.isReset, t.held = map[string]int{}, false, len(event.Held)
	}
	return nil
}

func (t *liveTable) count(row map[string]*string, n int) {
	if row == nil {
		return
	}
	cells := make([]string, len(t.next))
	for i, name := range t.next {
		cells[i] = *cmp.Or(row[name], new(""))
	}
	t.pending[strings.Join(cells, "\x00")] += n
}

// compareCells puts numbers first, in their order, and then other text.
func compareCells(a, b string) int {
	x, notX := strconv.ParseFloat(a, 64)
	y, notY := strconv.ParseFloat(b, 64)
	switch {
	case notX == nil && notY != nil:
		return -1
	case notX != nil && notY == nil:
		return 1
	}
	return cmp.Or(cmp.Compare(x, y), cmp.Compare(a, b))
}

// lines returns the heading, at most so many rows, and a line about them all; or nothing if they have not changed.
func (t *liveTable) lines(most int) (lines [][]string, footer string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.changed {
		return nil, ""
	}
	t.changed = false
	for row, n := range t.rows {
		lines = append(lines, slices.Repeat([][]string{strings.Split(row, "\x00")}, n)...)
	}
	slices.SortFunc(lines, func(a, b []string) int { return slices.CompareFunc(a, b, compareCells) })
	if footer = "rows: " + humanize.Comma(int64(len(lines))); most > 0 && len(lines) > most {
		footer, lines = fmt.Sprintf("%s, of which %d are shown", footer, most), lines[:most]
	}
	if t.held > 0 {
		footer += fmt.Sprintf("; held keys, whose rows are stale: %d", t.held)
	}
	return slices.Insert(lines, 0, slices.Clone(t.columns)), footer
}

// showLiveTable draws the table after each commit, but spends only a small share of the time on that.
func (a *app) showLiveTable(ctx context.Context, name string, options summaries.WatchOptions) (err error) {
	var table liveTable
	watching, stop := context.WithCancelCause(ctx)
	go func() { stop(cmp.Or(a.client.Watch(ctx, name, options, table.take), errWatched)) }()
	for pause, over := time.Duration(0), false; !over && err == nil; {
		over = database.Sleep(watching, 100*time.Millisecond+4*pause) != nil
		started := time.Now()
		err = a.drawTable(&table, !options.Once)
		pause = time.Since(started)
	}
	if cause := context.Cause(watching); err == nil && !errors.Is(cause, errWatched) {
		return cause
	}
	return err
}

var errWatched = errors.New("the feed was read to its end")

func (a *app) drawTable(table *liveTable, inPlace bool) error {
	most, start := 0, ""
	if file, ok := a.stdout.(*os.File); ok && inPlace && isTerminal(file) {
		_, height, _ := term.GetSize(int(file.Fd())) // with no height, all rows are shown
		most, start = height-4, "\x1b[H\x1b[2J"
	}
	lines, footer := table.lines(most)
	if lines == nil {
		return nil
	}
	if inPlace {
		a.print("%s%s", start, time.Now().Format(time.TimeOnly))
	}
	err := a.printTable(lines)
	a.print("%s", footer)
	return err
}
