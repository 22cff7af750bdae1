// Package subscriber rebuilds a table from a feed's events, as a user's program would, on each of the three routes.
package subscriber

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"github.com/jackc/pgx/v5"
)

// Row has each column's text.
type Row map[string]*string

func (r Row) String() string {
	text, _ := json.Marshal(r) // any strings encode
	return string(text)
}

type event struct {
	Type, Cursor string
	Old, New     Row
	Held         []*string
}

// State is what a subscriber had at its last commit.
type State struct {
	// Rows counts each row, by its JSON.
	Rows                     map[string]int
	Cursor                   string
	Held                     []*string
	Resets, Changes, Commits int
	// Err is the first thing that was wrong with the events.
	Err error
}

// Each calls visit for each row, and again for each duplicate.
func (s State) Each(visit func(Row)) {
	for text, count := range s.Rows {
		var row Row
		_ = json.Unmarshal([]byte(text), &row) // Row.String wrote it
		for range count {
			visit(row)
		}
	}
}

// Copy is a table that is rebuilt from events. The zero value is empty.
type Copy struct {
	// Check, if set, has to accept the state at every commit.
	Check func(State) error

	mu      sync.Mutex
	state   State
	pending []event
}

// State returns the state at the last commit.
func (c *Copy) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.state
	state.Rows = maps.Clone(state.Rows)
	return state
}

// Cursor returns that of the last commit, and forgets what came after it.
func (c *Copy) Cursor() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = nil
	return c.state.Cursor
}

// Take takes one event.
func (c *Copy) Take(line []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var e event
	switch err := json.Unmarshal(line, &e); {
	case c.state.Err != nil:
	case err != nil:
		c.state.Err = fmt.Errorf("%w in %.200q", err, line)
	case e.Type == "reset":
		c.pending = []event{e}
	case e.Type == "change" && (e.Old != nil || e.New != nil):
		c.pending = append(c.pending, e)
	case e.Type == "commit" && e.Cursor != "":
		c.state.Err = c.commit(e)
	default:
		c.state.Err = fmt.Errorf("%.200q is no event", line)
	}
}

func (c *Copy) commit(commit event) error {
	s := &c.state
	for _, e := range c.pending {
		if e.Type == "reset" {
			s.Rows, s.Resets = map[string]int{}, s.Resets+1
			continue
		} else if s.Rows == nil {
			return fmt.Errorf("a change to %v came before any reset", e.New)
		}
		if s.Changes++; e.Old != nil {
			old := e.Old.String()
			if s.Rows[old]--; s.Rows[old] < 0 {
				return fmt.Errorf("before %s, a change takes away %.300s, which is not there", commit.Cursor, old)
			} else if s.Rows[old] == 0 {
				delete(s.Rows, old)
			}
		}
		if e.New != nil {
			s.Rows[e.New.String()]++
		}
	}
	c.pending, s.Cursor, s.Held, s.Commits = nil, commit.Cursor, commit.Held, s.Commits+1
	if c.Check != nil {
		return c.Check(*s)
	}
	return nil
}

// Diff describes how the copy differs from the rows of a query, as PostgreSQL prints them. It is empty if they are equal.
func (c *Copy) Diff(ctx context.Context, url, query string) (string, error) {
	conn, err := pgx.Connect(ctx, url+"&TimeZone=UTC&DateStyle=ISO&IntervalStyle=postgres&extra_float_digits=1&bytea_output=hex")
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	result := conn.PgConn().ExecParams(ctx, query, nil, nil, nil, nil).Read()
	state := c.State()
	if result.Err != nil {
		return "", result.Err
	} else if state.Err != nil || state.Commits == 0 {
		return "it has had no commit", state.Err
	}
	surplus := map[string]int{}
	maps.Copy(surplus, state.Rows)
	for _, values := range result.Rows {
		row := Row{}
		for i, value := range values {
			if row[result.FieldDescriptions[i].Name] = nil; value != nil {
				row[result.FieldDescriptions[i].Name] = new(string(value))
			}
		}
		surplus[row.String()]--
	}
	if maps.DeleteFunc(surplus, func(_ string, count int) bool { return count == 0 }); len(surplus) == 0 {
		return "", nil
	}
	return fmt.Sprintf("its rows less the query's are %.1000v", fmt.Sprint(surplus)), nil
}
