package algebra

import "fmt"

// Compiling can end early in two ways that must not be confused. NoRule is expected, and leads to a plan that runs
// a part of the query again. A Fault leads to the same plan, but it is a bug, and is reported as one.

// NoRule says that the compiler has no rule for some construct.
type NoRule struct {
	Construct string
	// InRecursion is set if it is enough to run the query's recursions again.
	InRecursion bool
}

func (e *NoRule) Error() string { return e.Construct }

// Fault is a mistake of the compiler's own: a panic, a tree that is not valid, or SQL that PostgreSQL rejects.
type Fault struct{ Cause any }

func (f *Fault) Error() string { return fmt.Sprint(f.Cause) }

type aborted struct{ err error }

// Abort unwinds to the nearest Try. The compiler's recursion is deep, and nothing in it can repair an error.
func Abort(err error) { panic(aborted{err}) }

// Try runs step and returns the error that it passed to Abort, if any. A panic becomes a Fault, so that one query
// cannot end the process that maintains the others.
func Try(step func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case aborted:
			err = cause.err
		default:
			err = &Fault{cause}
		}
	}()
	step()
	return nil
}
