package summaries

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/check"
)

// Verification is the result of comparing one summary with its query.
type Verification struct {
	Name string `json:"name"`
	// Extra counts the rows that only the summary has, and Missing those that only the query gives.
	Extra   int64 `json:"extra"`
	Missing int64 `json:"missing"`
	// ExtraRows and MissingRows show the first of them.
	ExtraRows   []string `json:"extra_rows"`
	MissingRows []string `json:"missing_rows"`
	// RebuiltFirst says why the summary had to be rebuilt before it could be compared, if it had.
	RebuiltFirst string `json:"rebuilt_first"`
	Repaired     bool   `json:"repaired"`
	// Behind says why the table does not yet reflect what was committed before the comparison, if it does not.
	Behind string `json:"behind"`
	// Notes says, if there is a difference, where the query has more than one valid answer.
	Notes []string `json:"notes"`
	// HeldKeys counts the keys that could not be compared, because the query fails for them.
	HeldKeys int `json:"held_keys"`
}

// Equal reports whether the summary was found equal to its query.
func (v Verification) Equal() bool { return check.Verification(v).Equal() }

// VerifyOptions changes what Verify does.
type VerifyOptions struct {
	// Repair rebuilds a summary that differs.
	Repair bool
	// Key, if set, is the one value of the summary's key to compare and repair.
	Key *string
}

// Verify compares the named summaries, or all, with their queries. Each is brought to one snapshot and clock in
// a transaction that is rolled back, and its query is run in that snapshot, so writes may go on meanwhile.
func (c *Client) Verify(ctx context.Context, options VerifyOptions, names ...string) ([]Verification, error) {
	results, err := c.checker().Verify(ctx, check.VerifyOptions(options), names...)
	return converted(results, func(v check.Verification) Verification { return Verification(v) }), classify(err)
}

// Finding is the result of one of Doctor's checks.
type Finding struct {
	Check string `json:"check"`
	// Level is "ok", "warning" or "error".
	Level string `json:"level"`
	// Detail says what was found and, unless that is fine, the remedy.
	Detail string `json:"detail"`
}

// Doctor checks the database, the targets and the link to NATS, and changes nothing. It warns of a transaction
// that is older than longTransaction.
func (c *Client) Doctor(ctx context.Context, nats NATSOptions, longTransaction time.Duration) []Finding {
	return converted(c.checker().Doctor(ctx, nats.options(), longTransaction), func(f check.Finding) Finding { return Finding(f) })
}
