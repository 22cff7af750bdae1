package database

import (
	"context"
	"crypto/sha256"
	"fmt"
)

// Prepared runs a statement whose parameters are encoded already, and returns its first row as text. The statement
// stays prepared for as long as the session lasts.
func (c *Conn) Prepared(ctx context.Context, sql string, types []uint32, values [][]byte, formats []int16) ([][]byte, error) {
	// One text may come with different parameters, of which it uses only the first.
	key := fmt.Sprint(types) + sql
	name, known := c.prepared[key]
	if !known {
		name = fmt.Sprintf("plan_%.16x", sha256.Sum256([]byte(key)))
		if _, err := c.PgConn().Prepare(ctx, name, sql, types); err != nil {
			return nil, err
		}
		c.prepared[key] = name
	}
	result := c.PgConn().ExecPrepared(ctx, name, values, formats, nil).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	return result.Rows[0], nil
}
