package store

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Definition is a query and how it is to be maintained.
type Definition struct {
	ID       int64
	Query    string
	Settings map[string]string
	Strategy string
	Every    time.Duration
	// Key names the column that is the key, as the query does, and KeyPlace is its place, from 1. Both are zero for none.
	Key      string
	KeyPlace int

	view string
}

// View returns the name of the definition's view.
func (d Definition) View() string { return d.view }

// LoadDefinition returns a definition.
func LoadDefinition(ctx context.Context, conn *database.Conn, id int64) (Definition, error) {
	d := Definition{ID: id}
	err := conn.QueryRow(ctx, `SELECT query, settings, strategy, COALESCE(every, '0'), view_name, COALESCE(key, ''), COALESCE(key_place, 0)
		FROM summaryctl_private.definitions WHERE id = $1`, id).Scan(&d.Query, &d.Settings, &d.Strategy, &d.Every, &d.view, &d.Key, &d.KeyPlace)
	return d, err
}
