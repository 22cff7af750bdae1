package database

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// Code returns the SQLSTATE of err, if it has one.
func Code(err error) string {
	if cause := (*pgconn.PgError)(nil); errors.As(err, &cause) {
		return cause.Code
	}
	return ""
}

// HasCode reports whether err's SQLSTATE is one of the codes, which package pgerrcode names.
func HasCode(err error, codes ...string) bool {
	return slices.Contains(codes, Code(err))
}

// InClass reports whether err's SQLSTATE is in one of the classes, such as pgerrcode.IsDataException.
func InClass(err error, classes ...func(code string) bool) bool {
	code := Code(err)
	// pgerrcode's class tests know only built-in codes, but always include the class's generic code, ending in 000.
	return len(code) == 5 && slices.ContainsFunc(classes, func(has func(string) bool) bool { return has(code[:2] + "000") })
}

// IsLockConflict reports whether err is a lock timeout, a deadlock, a serialisation failure or ErrGaveWay.
func IsLockConflict(err error) bool {
	return !raisedByUser(err) && (HasCode(err, pgerrcode.LockNotAvailable) || InClass(err, pgerrcode.IsTransactionRollback)) || errors.Is(err, ErrGaveWay)
}

// raisedByUser reports whether err is a RAISE in a function that is not ours, which may have chosen any SQLSTATE.
func raisedByUser(err error) bool {
	cause, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || cause.Routine != "exec_stmt_raise" {
		return false
	}
	function, _, _ := strings.Cut(cause.Where, "\n")
	return !strings.Contains(function, "summaryctl_private.") && !strings.Contains(function, "summaryctl.") && !strings.Contains(function, "inline_code_block")
}

// IsTransient reports whether a retry may succeed: the server was unreachable, busy or out of resources.
func IsTransient(err error) bool {
	if raisedByUser(err) && !HasCode(err, pgerrcode.DiskFull) {
		return false
	}
	var unreachable *Unreachable
	// Not net.Error, which any errno satisfies, such as that of a full disk of our own.
	var network *net.OpError
	return InClass(err, pgerrcode.IsConnectionException, pgerrcode.IsInsufficientResources, pgerrcode.IsOperatorIntervention, pgerrcode.IsSystemError) ||
		HasCode(err, pgerrcode.ReadOnlySQLTransaction, pgerrcode.IdleInTransactionSessionTimeout) || IsLockConflict(err) ||
		errors.As(err, &unreachable) || errors.As(err, &network) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || pgconn.Timeout(err) ||
		err != nil && pgconn.SafeToRetry(err)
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

// Reason returns the first line of Explain, for use inside another message.
func Reason(err error) string {
	line, _, _ := strings.Cut(Explain(err), "\n")
	return line
}
