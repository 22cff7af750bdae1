package summaries

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/manage"
)

// DropOptions changes what Drop does.
type DropOptions struct {
	// Cascade also drops the summaries that read these.
	Cascade bool
	// Force forgets a summary whose target cannot be reached, and leaves its tables there.
	Force bool
	// DiscardFrozen drops a summary even though it has frozen rows.
	DiscardFrozen bool
}

// Drop removes summaries with their tables, their fresh views, their state, and the triggers that no other summary
// needs. It drops all of them or none, and returns their names.
func (c *Client) Drop(ctx context.Context, options DropOptions, names ...string) (dropped []string, err error) {
	dropped, err = c.manager().Drop(ctx, manage.DropOptions(options), names...)
	return dropped, classify(err)
}

// Rebuild fills the named summaries, or all, from their sources again, each after those that it reads. Only
// the rows that differ are written, and summaries over them receive those as ordinary changes.
func (c *Client) Rebuild(ctx context.Context, names ...string) error {
	return classify(c.manager().Rebuild(ctx, names...))
}

// RebuildKey fills one key of a summary from its sources again. If that is not enough, it rebuilds the whole summary and
// returns the reason.
func (c *Client) RebuildKey(ctx context.Context, name, key string) (wholeBecause string, err error) {
	wholeBecause, err = c.manager().RebuildKey(ctx, name, key)
	return wholeBecause, classify(err)
}

// Pause stops the named summaries, or all, at their present contents. Their changes gather in the outbox.
func (c *Client) Pause(ctx context.Context, names ...string) error {
	return classify(c.manager().Pause(ctx, names...))
}

// Resume lets the named summaries, or all, catch up again.
func (c *Client) Resume(ctx context.Context, names ...string) error {
	return classify(c.manager().Resume(ctx, names...))
}

// Wait returns once the named summaries, or all, reflect everything that was committed before the call, and the clock at
// the call; on a standby, everything that it had replayed. It keeps waiting through builds, failures and reconnects; when
// ctx ends, its error says what it was waiting for.
func (c *Client) Wait(ctx context.Context, names ...string) error {
	return classify(c.manager().Wait(ctx, names...))
}

// WaitForKey is Wait for one value of a summary's key. Other keys may be held.
func (c *Client) WaitForKey(ctx context.Context, name, key string) error {
	return classify(c.manager().WaitForKey(ctx, &key, name))
}

// Uninstall removes every trigger and schema of summaryctl's, and leaves the summaries as plain tables.
func (c *Client) Uninstall(ctx context.Context) error {
	return classify(c.manager().Uninstall(ctx))
}
