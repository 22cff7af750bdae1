package database

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Code returns the SQLSTATE of err, if it has one.
func Code(err error) string {
	if cause := (*pgconn.PgError)(nil); errors.As(err, &cause) {
		return cause.Code
	}
	return ""
}

// HasCode reports whether err's SQLSTATE starts with one of the prefixes.
func HasCode(err error, prefixes ...string) bool {
	code := Code(err)
	return code != "" && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(code, prefix) })
}

// Contended reports whether err is a lock timeout, a deadlock or a serialisation failure.
func Contended(err error) bool { return HasCode(err, "55P03", "40") }

// Passing reports whether err says nothing about the statement: the server was away, busy or full.
func Passing(err error) bool {
	var unreachable *Unreachable
	var network net.Error
	return HasCode(err, "08", "53", "57", "58", "25006", "25P03") || Contended(err) ||
		errors.As(err, &unreachable) || errors.As(err, &network) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, context.Canceled) || err != nil && pgconn.SafeToRetry(err)
}

// Explain returns an error's text, with PostgreSQL's detail and hint in place of its severity and code.
func Explain(err error) string {
	cause := (*pgconn.PgError)(nil)
	if !errors.As(err, &cause) {
		return err.Error()
	}
	text := strings.Replace(err.Error(), cause.Error(), cause.Message, 1)
	if cause.Detail != "" {
		text += "\nDETAIL: " + cause.Detail
	}
	if cause.Hint != "" {
		text += "\nHINT: " + cause.Hint
	}
	return text
}
