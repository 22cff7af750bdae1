package changes

import (
	"context"
	"errors"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Wire says how the values of a type are stored in an outbox and sent in messages.
type Wire struct {
	// Type is the SQL name of the built-in type that they are sent as.
	Type          string
	OID, ArrayOID uint32
	// These are formats, for fmt, of SQL that converts one operand. Decoding gives the base type. A value that
	// names an object, as a regclass does, is decoded by that name in another database.
	Encode, Decode, DecodeInTarget string
}

// InServerEncoding runs work with encoding conversion off, since not all text can be converted to UTF-8. Any SQL that work
// sends must be ASCII.
func InServerEncoding(ctx context.Context, conn *database.Conn, work func() error) error {
	raw := conn.PgConn()
	server, client := raw.ParameterStatus("server_encoding"), raw.ParameterStatus("client_encoding")
	if server == client {
		return work()
	}
	if err := raw.Exec(ctx, "SET client_encoding = "+database.Literal(server)).Close(); err != nil {
		return err
	}
	err := work()
	if raw.TxStatus() == 'E' {
		return err // the rollback sets it back
	}
	cleanup, cancel := database.CleanupContext(ctx)
	defer cancel()
	if stuck := raw.Exec(cleanup, "SET client_encoding = "+database.Literal(client)).Close(); stuck != nil {
		conn.Close()
		return errors.Join(err, stuck)
	}
	return err
}
