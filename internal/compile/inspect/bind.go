package inspect

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// bind turns a definition into operators and hands them to finish, which must write nothing. If that finds no
// plan, it is called again with the recursions, or the whole query, as recomputed SELECTs.
func (in *inspector) bind(d store.Definition, finish func(*query.Query) error) error {
	r := newReader(in, d)
	if err := r.readDefinition(); err != nil {
		return err
	}
	// A rejected statement must not end the caller's transaction.
	if err := in.conn.Do(in.ctx, "SAVEPOINT binding"); err != nil {
		return err
	}
	err := r.attempt(finish)
	if missing, ok := errors.AsType[*algebra.NoRule](err); ok && missing.InRecursion {
		r.definition.OpaqueRecursion = missing.Construct
		err = r.attempt(finish)
	}
	if construct, ok := query.Fallback(err, r.Report); ok {
		r.definition.Opaque = construct
		if err = r.undo(); err == nil {
			err = r.attempt(finish)
		}
		if _, ok := query.Fallback(err, r.Report); ok {
			err = &query.Unsupported{Reason: "the query has " + construct}
		}
	}
	if len(in.faults) > 0 && in.faultsAreFatal {
		return FatalFault(in.faults)
	}
	if err != nil {
		return err
	}
	if err := in.conn.Do(in.ctx, "RELEASE binding"); err != nil {
		return err
	}
	return r.checkRowSecurity()
}

func (r *reader) attempt(finish func(*query.Query) error) error {
	bound, err := query.Bind(r.definition, r)
	if err != nil {
		return err
	}
	for _, table := range bound.RowTypes {
		r.watch("pg_class", table)
	}
	if err = finish(bound); IsRejected(err) {
		return &algebra.Fault{Cause: err}
	}
	return err
}

// Report records a compiler bug.
func (in *inspector) Report(fault *algebra.Fault) {
	if text := fault.Error(); !slices.Contains(in.faults, text) {
		in.faults = append(in.faults, text)
	}
}

// FatalFault is the error where the setting summaryctl.fail_on_compiler_fault is on, as it is in the tests.
func FatalFault(faults []string) error {
	return &store.Forbidden{Reason: "compiler fault: " + strings.Join(faults, "; ")}
}

func (r *reader) undo() error { return r.conn.Do(r.ctx, "ROLLBACK TO binding") }

// Describe treats a statement that PostgreSQL rejects as a compiler bug, since the user's query was accepted.
func (r *reader) Describe(sql string) ([]algebra.Field, error) {
	fields, err := r.describe(sql, r.hasDomains)
	if IsRejected(err) {
		return nil, cmp.Or[error](r.undo(), &algebra.Fault{Cause: err})
	}
	return fields, err
}

// IsRejected reports whether PostgreSQL rejected the statement itself as invalid.
func IsRejected(err error) bool {
	return database.InClass(err, pgerrcode.IsSyntaxErrororAccessRuleViolation, pgerrcode.IsFeatureNotSupported) &&
		!database.HasCode(err, pgerrcode.InsufficientPrivilege)
}

// checkRowSecurity refuses a query from which a policy would hide rows that triggers still see. With row_security
// off, planning it raises an error.
func (r *reader) checkRowSecurity() error {
	for _, relation := range append(r.readByFunctions, r.view) {
		err := r.conn.Do(r.ctx, "EXPLAIN SELECT FROM "+relation)
		if database.HasCode(err, pgerrcode.InsufficientPrivilege) {
			return &query.Unsupported{
				Reason: database.Reason(err) + ", and the role has to see every row that triggers see",
				Advice: "connect as the table's owner or a role with BYPASSRLS; an owner needs ALTER TABLE ... NO FORCE ROW LEVEL SECURITY",
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
