package summaries

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/suggest"
)

// Advice is what Suggest finds.
type Advice struct {
	// Suggestions has the best first. Several may share a summary.
	Suggestions []Suggestion `json:"suggestions"`
	Skipped     []Skipped    `json:"skipped"`
	// Adopt lists the materialized views that are refreshed often.
	Adopt []Refreshed `json:"adopt"`
	Notes []string    `json:"notes"`
}

// Suggestion is a summary for a statement.
type Suggestion struct {
	// Query is the statement as it was found. Rewritten reads the summary, with the same parameters, columns and types.
	Query     string `json:"query"`
	Rewritten string `json:"rewritten"`
	// Name is the summary's, and Key is empty if it has none.
	Name string `json:"name"`
	Key  string `json:"key"`
	// Definition is a file that Apply takes, and FileName a name for it.
	Definition string    `json:"definition"`
	FileName   string    `json:"file_name"`
	Estimates  Estimates `json:"estimates"`
	// Basis says where the estimates come from.
	Basis []string `json:"basis"`
	Notes []string `json:"notes"`
}

// Estimates weighs a summary. The times are the primary's, over the period that pg_stat_statements covers, and statements
// that share a summary share its upkeep and capture. They are zero for a statement that was given.
type Estimates struct {
	Calls          int64   `json:"calls"`
	Seconds        float64 `json:"seconds"`
	SavedSeconds   float64 `json:"saved_seconds"`
	UpkeepSeconds  float64 `json:"upkeep_seconds"`
	CaptureSeconds float64 `json:"capture_seconds"`
	SourceRows     int64   `json:"source_rows"`
	SummaryRows    int64   `json:"summary_rows"`
	DiskBytes      int64   `json:"disk_bytes"`
}

// Skipped is a statement that gets no suggestion.
type Skipped struct {
	Query  string `json:"query"`
	Reason string `json:"reason"`
}

// Refreshed is a materialized view, and what its refreshes took.
type Refreshed struct {
	Name      string  `json:"name"`
	Refreshes int64   `json:"refreshes"`
	Seconds   float64 `json:"seconds"`
}

// Suggest finds summaries for the SELECTs in some scripts, or with none for the costliest in pg_stat_statements. It changes
// nothing in the database.
func (c *Client) Suggest(ctx context.Context, scripts ...string) (*Advice, error) {
	a, err := suggest.Suggest(ctx, c.inner, scripts)
	if err != nil {
		return nil, classify(err)
	}
	return &Advice{
		Suggestions: converted(a.Suggestions, func(s suggest.Suggestion) Suggestion {
			return Suggestion{s.Query, s.Rewritten, s.Name, s.Key, s.Definition, s.FileName, Estimates(s.Estimates), s.Basis, append([]string{}, s.Notes...)}
		}),
		Skipped: converted(a.Skipped, func(s suggest.Skipped) Skipped { return Skipped(s) }),
		Adopt:   converted(a.Adopt, func(r suggest.Refreshed) Refreshed { return Refreshed(r) }),
		Notes:   append([]string{}, a.Notes...),
	}, nil
}
