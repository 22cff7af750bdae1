package summaries

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/manage"
)

// Exception is the failure of a summary's query, as a whole or for one key. It lasts until a try succeeds.
type Exception struct {
	ID       int64     `json:"id"`
	Summary  string    `json:"summary"`
	SQLState string    `json:"sqlstate"`
	Error    string    `json:"error"`
	Tries    int       `json:"tries"`
	FailedAt time.Time `json:"failed_at"`
	TriedAt  time.Time `json:"tried_at"`
	// Held is set if only one key fails. Key is then its value as text, or nil for NULL.
	Held bool    `json:"held"`
	Key  *string `json:"key"`
}

// Change is a row that was written to a source. It has only the columns that the summary reads.
type Change struct {
	Source string             `json:"source"`
	Row    map[string]*string `json:"row"`
}

// Exceptions lists the exception queue.
func (c *Client) Exceptions(ctx context.Context) ([]Exception, error) {
	found, err := c.manager().Exceptions(ctx)
	return converted(found, func(e manage.Exception) Exception { return Exception(e) }), classify(err)
}

// Exception returns the exception with the given id, or that of the named summary, and the changes that cause
// it as far as they can be singled out.
func (c *Client) Exception(ctx context.Context, idOrSummary string) (Exception, []Change, error) {
	exception, changes, err := c.manager().Exception(ctx, idOrSummary)
	return Exception(exception), converted(changes, func(c manage.Change) Change { return Change(c) }), classify(err)
}

// Retry asks Run to try the given exceptions, or all, at once. Each is an id or the name of a summary.
func (c *Client) Retry(ctx context.Context, idsOrSummaries ...string) error {
	return classify(c.manager().Retry(ctx, idsOrSummaries...))
}
