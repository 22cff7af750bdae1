package database

import (
	"context"
	"crypto/sha256"
	"fmt"
)

// Prepared runs a statement whose parameters are encoded already, and returns its first row as text. The statement
// stays prepared for as long as the session lasts.
func (c *Conn) Prepared(ctx context.Context, sql string, types []uint32, values [][]byte, formats []int16) ([][]byte, error) {
	name, known := c.prepared[sql]
	if !known {
		name = fmt.Sprintf("plan_%.16x", sha256.Sum256([]byte(sql)))
		if _, err := c.PgConn().Prepare(ctx, name, sql, types); err != nil {
			return nil, err
		}
		c.prepared[sql] = name
	}
	result := c.PgConn().ExecPrepared(ctx, name, values, formats, nil).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	return result.Rows[0], nil
}
