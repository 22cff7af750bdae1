package store

import (
	"cmp"
	"context"
	"fmt"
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
	ViewName string
}

// View returns the name of the definition's view.
func (d Definition) View() string {
	return cmp.Or(d.ViewName, fmt.Sprintf("summaryctl_private.definition_%d", d.ID))
}

// LoadDefinition returns a definition.
func LoadDefinition(ctx context.Context, conn *database.Conn, id int64) (Definition, error) {
	d := Definition{ID: id}
	err := conn.QueryRow(ctx, "SELECT query, settings, strategy, COALESCE(every, '0'), view_name FROM summaryctl_private.definitions WHERE id = $1", id).
		Scan(&d.Query, &d.Settings, &d.Strategy, &d.Every, &d.ViewName)
	return d, err
}
