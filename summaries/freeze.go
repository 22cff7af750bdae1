package summaries

import "context"

// Frozen says which rows of a summary are frozen: those whose Column is less than Before.
type Frozen struct {
	Name   string `json:"name"`
	Column string `json:"column"`
	Before string `json:"before"`
	// Warning says that later rows may depend on the frozen period, and is otherwise empty.
	Warning string `json:"warning"`
}

// Freeze closes the rows of a summary whose column is less than a value, which is read under the summary's settings.
// When it returns, those rows reflect everything that was committed before the call, and nothing changes them any
// more, so their source rows may be deleted. The bound only moves forward, and the same one again changes nothing.
func (c *Client) Freeze(ctx context.Context, name, column, before string) (result Frozen, err error) {
	frozen, err := c.manager().Freeze(ctx, name, column, before)
	return Frozen(frozen), classify(err)
}

// Thaw gives up a summary's frozen rows, and computes it from what its sources still have.
func (c *Client) Thaw(ctx context.Context, name string) error {
	return classify(c.manager().Thaw(ctx, name))
}

// Thawed counts the frozen rows that a condition selects, and how they differ from what the sources give now. A row with
// another value is both removed and added.
type Thawed struct {
	Matched int64 `json:"matched"`
	Removed int64 `json:"removed"`
	Added   int64 `json:"added"`
}

// ThawWhere computes the frozen rows that meet a condition again, from what the sources still have, and leaves them
// frozen. The condition is SQL, and may name only columns by which the query divides. With dryRun it only counts.
func (c *Client) ThawWhere(ctx context.Context, name, condition string, dryRun bool) (Thawed, error) {
	thawed, err := c.manager().ThawWhere(ctx, name, condition, dryRun)
	return Thawed(thawed), classify(err)
}
