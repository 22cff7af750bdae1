package inspect

import (
	"cmp"
	"errors"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/optimizer"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// bind turns a definition into operators and hands them to finish, which must write nothing. If that finds no
// plan, it is called once more with the query as one recomputed SELECT.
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
	if why := whyNoPlan(err); why != "" {
		r.definition.Opaque = why
		if err = r.undo(); err == nil {
			err = r.attempt(finish)
		}
		if whyNoPlan(err) != "" {
			return &query.Unsupported{Reason: "the query has " + why}
		}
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
	return finish(bound)
}

func (r *reader) undo() error { return r.conn.Do(r.ctx, "ROLLBACK TO binding") }

// Describe takes a statement that PostgreSQL rejects for the compiler's fault, since the user's own was accepted.
func (r *reader) Describe(sql string) ([]algebra.Field, error) {
	fields, err := r.describe(sql, r.hasDomains)
	if isRejected(err) {
		return nil, cmp.Or[error](r.undo(), &algebra.Fault{Cause: err})
	}
	return fields, err
}

// isRejected reports whether PostgreSQL found fault with a statement itself.
func isRejected(err error) bool {
	return database.InClass(err, pgerrcode.IsSyntaxErrororAccessRuleViolation, pgerrcode.IsFeatureNotSupported) &&
		!database.HasCode(err, pgerrcode.InsufficientPrivilege)
}

// whyNoPlan names what the compiler has no plan for, and is empty for any other error.
func whyNoPlan(err error) string {
	if errors.Is(err, optimizer.ErrCorrelatedOpaque) {
		return err.Error()
	}
	if _, fault := errors.AsType[*algebra.Fault](err); fault || isRejected(err) {
		return query.UnknownConstruct
	}
	return ""
}

// checkRowSecurity refuses a query from which a policy would hide rows that triggers still see. With row_security
// off, planning it raises an error.
func (r *reader) checkRowSecurity() error {
	for _, relation := range append(r.readByFunctions, r.view) {
		err := r.conn.Do(r.ctx, "EXPLAIN SELECT FROM "+relation)
		if database.HasCode(err, pgerrcode.InsufficientPrivilege) {
			reason, _, _ := strings.Cut(database.Explain(err), "\n")
			return &query.Unsupported{
				Reason: reason + ", and the role has to see every row that triggers see",
				Advice: "connect as the table's owner or a role with BYPASSRLS; an owner needs ALTER TABLE ... NO FORCE ROW LEVEL SECURITY",
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
