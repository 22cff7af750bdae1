package summaries

import (
	"errors"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/store"
)

// The kinds of error that a caller can test for with errors.Is. The error's own text has the cause and the next step.
var (
	// ErrNotFound says that there is no summary, feed or view to adopt of that name.
	ErrNotFound = errors.New("not found")
	// ErrAlreadyExists says that a summary or something else has the name.
	ErrAlreadyExists = errors.New("already exists")
	// ErrRefused says that a query or a request was turned down, and would be again as it stands.
	ErrRefused = errors.New("refused")
	// ErrNotInstalled says that no summary was ever made in the database.
	ErrNotInstalled = store.ErrNotInstalled
)

// kindError gives an error one of the kinds above, and leaves its text alone.
type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.error, e.kind} }

// classify attaches one of the kinds above to an error from a command, the compiler or summaryctl's SQL functions.
func classify(err error) error {
	if turnedDown, ok := errors.AsType[*client.Error](err); ok {
		return kindError{err, map[client.Kind]error{client.NotFound: ErrNotFound, client.AlreadyExists: ErrAlreadyExists, client.Refused: ErrRefused}[turnedDown.Kind]}
	}
	raised := store.Raised(err)
	switch {
	case raised != nil && raised.TableName == "" && raised.Code == pgerrcode.UndefinedObject, errors.Is(err, store.ErrGone):
		return kindError{err, ErrNotFound}
	case raised != nil && raised.TableName == "" && raised.Code == pgerrcode.DuplicateTable:
		return kindError{err, ErrAlreadyExists}
	case raised != nil, is[*query.Unsupported](err), is[*query.TextError](err), is[*store.Forbidden](err):
		return kindError{err, ErrRefused}
	}
	return err
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
