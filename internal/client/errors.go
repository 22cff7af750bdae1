package client

import "fmt"

// Kind says why a request was turned down.
type Kind int

// Package summaries has a sentinel error for each.
const (
	NotFound Kind = iota
	AlreadyExists
	Refused
)

// Error is a request that was turned down.
type Error struct {
	Kind Kind
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an Error of some kind.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{kind, fmt.Errorf(format, args...)}
}
