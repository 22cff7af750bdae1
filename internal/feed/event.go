// Package feed reads the log of a summary's changes and turns it into events.
//
// The log in PostgreSQL is the only truth, and a subscriber is only a cursor into it. So none holds anything back, and
// one whose cursor the log no longer has starts again from the table.
package feed

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/store"
)

// The types of event.
const (
	Reset  = "reset"
	Change = "change"
	Commit = "commit"
)

// Row has each column's text, or nil for NULL.
type Row = map[string]*string

// Event is documented as summaries.Event.
type Event struct {
	Type     string
	Columns  []string
	Old, New Row
	Cursor   string
	Held     []*string

	// line is set in place of the fields on an event that many subscribers share.
	line []byte
}

// JSON returns the event as every route sends it, on one line.
func (e Event) JSON() []byte {
	if e.line != nil {
		return e.line
	}
	var shown any = struct {
		Type   string    `json:"type"`
		Cursor string    `json:"cursor,omitempty"`
		Held   []*string `json:"held,omitempty"`
	}{e.Type, e.Cursor, e.Held}
	if e.Type == Change {
		shown = struct {
			Type string `json:"type"`
			Old  Row    `json:"old"`
			New  Row    `json:"new"`
		}{e.Type, e.Old, e.New}
	}
	line, _ := json.Marshal(shown) // any strings encode
	return line
}

// Cursor is a place in a feed's log. The zero value is in no history.
type Cursor store.FeedPlace

func (c Cursor) String() string { return fmt.Sprintf("%s-%x-%x", c.History, c.Place, uint64(c.ID)) }

var cursorForm = regexp.MustCompile(`^([0-9a-f]{12})-([0-9a-f]{1,15})-([0-9a-f]{1,16})$`)

// ParseCursor reads what String wrote, and the empty text as the zero value.
func ParseCursor(text string) (Cursor, error) {
	parts := cursorForm.FindStringSubmatch(text)
	if text == "" {
		return Cursor{}, nil
	} else if parts == nil {
		return Cursor{}, client.Errorf(client.Refused, "that is not a cursor; give the cursor of a commit event, or none to start from the present rows")
	}
	place, _ := strconv.ParseInt(parts[2], 16, 64) // the form leaves no room for an error
	id, _ := strconv.ParseUint(parts[3], 16, 64)
	return Cursor{History: parts[1], Place: place, ID: int64(id)}, nil
}
