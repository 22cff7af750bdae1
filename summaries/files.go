package summaries

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/files"
)

// ApplyOptions changes what Apply does.
type ApplyOptions struct {
	// DryRun only says what would be done.
	DryRun bool
	// Prune drops the summaries that have no file.
	Prune bool
	// Target is where a new summary lives if its file does not say.
	Target string
	// TakeOver lets a new summary take the place of a plain table that has rows. An empty table is taken over without this option.
	TakeOver bool
	// DiscardFrozen lets Prune drop a summary that has frozen rows.
	DiscardFrozen bool
}

// Action is something that Apply did, or would do.
type Action struct {
	// Do is "create", "replace", "update" (its fresh view, feed, indexes, policies, grants or comments) or "drop".
	Do   string `json:"do"`
	Name string `json:"name"`
	// Notes are those of the new Plan.
	Notes []string `json:"notes"`
}

// Apply makes the summaries what the NAME.sql files in a folder say, in the order of their dependencies. It does
// nothing for a file that, read now, means what is installed, unless that summary is broken. After an error it
// returns what it had done by then.
func (c *Client) Apply(ctx context.Context, folder string, options ApplyOptions) ([]Action, error) {
	actions, err := c.syncer().Apply(ctx, folder, files.ApplyOptions(options))
	return converted(actions, func(a files.Action) Action { return Action(a) }), classify(err)
}

// File is a summary's definition as a file that Apply takes unchanged.
type File struct {
	Name string `json:"name"`
	// FileName is a name for the file that no other summary's has.
	FileName string `json:"file_name"`
	Text     string `json:"text"`
}

// Show returns the definitions of the named summaries, or of all, each after those that it reads. They have the
// indexes, policies, grants and comments that the tables and fresh views have now.
func (c *Client) Show(ctx context.Context, names ...string) ([]File, error) {
	shown, err := c.syncer().Show(ctx, names...)
	return converted(shown, func(f files.File) File { return File(f) }), classify(err)
}
