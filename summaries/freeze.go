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
