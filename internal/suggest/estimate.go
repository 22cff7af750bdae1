package suggest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// What things cost the primary, in seconds. These are round figures of the order that the benchmarks measure.
const (
	readSeconds      = 0.0001
	rowReadSeconds   = 0.000001
	captureStatement = 0.00002
	captureRow       = 0.000002
	applyStatement   = 0.0001
	applyRow         = 0.00001
	diskByteSeconds  = 1.0 / (100 << 20)
)

const (
	sampleRows = 200_000
	// fewRows is how many rows an index serves about as quickly as a summary.
	fewRows = 50
	// Of a table with fewer rows than this, a statement that the user gave is taken to be about one that will grow.
	smallTable = 10_000
)

// Estimates is documented as summaries.Estimates.
type Estimates struct {
	Calls                                                int64
	Seconds, SavedSeconds, UpkeepSeconds, CaptureSeconds float64
	SourceRows, SummaryRows, DiskBytes                   int64
}

func (e Estimates) gain() float64 {
	return e.SavedSeconds - e.UpkeepSeconds - e.CaptureSeconds - float64(e.DiskBytes)*diskByteSeconds*min(1, float64(e.Calls))
}

// size is how many rows go into a summary, and how many come out.
type size struct {
	input, rows, width float64
	basis              string
}

// planned returns the planner's estimates for a SELECT.
func (a *adviser) planned(ctx context.Context, sql string) (rows, width float64, err error) {
	var plans []struct {
		Plan struct {
			Rows  float64 `json:"Plan Rows"`
			Width float64 `json:"Plan Width"`
		}
	}
	if err := a.conn.QueryRow(ctx, "EXPLAIN (FORMAT JSON) /* summaryctl */ "+sql, database.Unprepared).Scan(&plans); err != nil {
		return 0, 0, err
	}
	return plans[0].Plan.Rows, plans[0].Plan.Width, nil
}

// distinct estimates the rows that go into a summary, and how many values some of its columns have. The planner knows
// nothing of expressions or of columns that go together, so it also counts a sample.
func (a *adviser) distinct(ctx context.Context, s *statement, columns []string) (found size, err error) {
	input := s.summary.Input(columns)
	if found.input, _, err = a.planned(ctx, input); err != nil {
		return found, err
	}
	if found.rows, found.basis = 1, "the planner's estimates"; len(columns) > 0 {
		if found.rows, _, err = a.planned(ctx, "SELECT DISTINCT * FROM ("+input+") q"); err != nil {
			return found, err
		}
	}
	var sampled, values, single float64
	err = a.conn.Do(ctx, "SAVEPOINT sample; SET LOCAL statement_timeout = '3s'; SET LOCAL transaction_read_only = on")
	if err == nil {
		err = a.conn.QueryRow(ctx, fmt.Sprintf(`SELECT COALESCE(sum(n), 0)::float8, count(*)::float8, count(*) FILTER (WHERE n = 1)::float8
			FROM (SELECT count(*) AS n FROM (%s LIMIT %d) summaryctl GROUP BY summaryctl.*) groups`, input, sampleRows), database.Unprepared).Scan(&sampled, &values, &single)
	}
	switch {
	case database.HasCode(err, pgerrcode.QueryCanceled) && ctx.Err() == nil:
		err = nil
	case sampled < sampleRows:
		found = size{input: sampled, rows: values, basis: "a count of all rows"}
	default:
		found.input = max(found.input, sampled)
		found.rows = max(values, min(found.rows, values+single*(found.input/sampled-1)))
		found.basis = "the planner's estimates and a sample of " + humanize.Comma(sampleRows) + " rows"
	}
	return found, errors.Join(err, a.conn.Do(ctx, "ROLLBACK TO sample"))
}

// measure sizes a statement's summary, and refuses one that would save little.
func (a *adviser) measure(ctx context.Context, s *statement) (err error) {
	if err := a.conn.Do(ctx, store.UseSettings, map[string]string{"search_path": store.UserPath(a.conn)}); err != nil {
		return err
	}
	rows, width, err := a.planned(ctx, s.summary.SQL())
	if s.size = (size{rows, rows, width, "the planner's estimates"}); err != nil || !s.summary.Grouped {
		return err
	}
	if s.size, err = a.distinct(ctx, s, s.summary.Groups()); err != nil {
		return err
	}
	s.size.width = width
	isGiven, most := a.workload == nil, 0.75
	if isGiven {
		most = 0.9
	}
	// Over a view or a subquery, few rows may have taken much work.
	if isGiven && s.size.input < smallTable || !a.isLookup(query.ParseSelect(s.summary.Input(nil))) {
		return nil
	}
	perKey := s.size
	if keys := s.keys(); len(keys) == 0 {
		perKey.rows = 1
	} else if len(keys) < len(s.summary.Groups()) {
		if perKey, err = a.distinct(ctx, s, keys); err != nil {
			return err
		}
	}
	if each := perKey.input / max(perKey.rows, 1); each < fewRows && len(s.keys()) > 0 {
		reason := fmt.Sprintf("an index would do: each value of (%s) has about %.0f rows", strings.Join(s.keys(), ", "), each)
		if !isGiven {
			return errors.New(reason)
		}
		s.notes = append(s.notes, reason)
	}
	if s.size.rows > most*s.size.input {
		return fmt.Errorf("an index would do: a summary by (%s) would have about %s rows for the %s that it is made of; "+
			"a range of dates can be totalled, where one of times cannot%s", strings.Join(s.summary.Groups(), ", "), count(s.size.rows), count(s.size.input), a.ask())
	}
	return nil
}

func count(n float64) string { return humanize.Comma(int64(n)) }

func (s *statement) keys() (columns []string) {
	for _, key := range s.read.Keys {
		if !slices.Contains(columns, key.Column) {
			columns = append(columns, key.Column)
		}
	}
	return columns
}

// saved is the time that a statement's calls would have saved with a summary of some size.
func (s *statement) saved(summary size) float64 {
	after := float64(s.Calls)*readSeconds + float64(s.Rows)*rowReadSeconds
	if s.read.Totals {
		after += s.Seconds * min(1, summary.rows/max(summary.input, 1))
	}
	return max(0, s.Seconds-after)
}

func stateBytes(op *plan.Operator) (bytes float64) {
	for _, state := range op.State {
		bytes += state.Bytes
	}
	for _, input := range op.Inputs {
		bytes += stateBytes(input)
	}
	return bytes
}
