package database

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

// ErrPooler says that the address shares server sessions between clients.
var ErrPooler = errors.New("a transaction pooler is in the way, and summaryctl needs sessions of its own; " +
	"give it the server's direct address or a pool in session mode (applications may go on using the pooler)")

// refuseTransactionPooler looks for a server session that changes hands between two clients. It runs before
// anything is set on the session, because a setting would leak to the application's connections.
func (c *Conn) refuseTransactionPooler(ctx context.Context, purpose string) error {
	second, err := c.Address.dial(ctx, purpose)
	if err != nil {
		return err
	}
	defer func() { _ = second.Close(ctx) }() // nothing depends on a clean end
	clients := []*pgx.Conn{c.Conn, second}
	var pids [2]uint32
	// The clients take uneven turns, or a pool that rotates between two sessions would go undetected.
	for _, own := range []int{0, 1, 0, 0, 1, 1, 0} {
		var pid uint32
		if err := clients[own].QueryRow(ctx, "SELECT pg_catalog.pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid); err != nil {
			return err
		}
		if pid == pids[1-own] || pids[own] != 0 && pid != pids[own] {
			return ErrPooler
		}
		pids[own] = pid
	}
	return nil
}
