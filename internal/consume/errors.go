package consume

import (
	"errors"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// outcomeOf classifies the error of work that applies changes or runs the query.
func outcomeOf(err error, took time.Duration) outcome {
	why, isGap := errors.AsType[apply.Gap](err)
	switch {
	case err == nil:
		return done{}
	case isGap:
		return gap{why}
	case isTransient(err):
		return interrupted{cause: err, took: took}
	}
	return failed{err, took}
}

// doneUnless is outcomeOf for work whose errors say nothing about the query.
func doneUnless(err error) outcome {
	if err != nil {
		return interrupted{cause: err}
	}
	return done{}
}

// passedLimit reports whether the query ran into a setting such as temp_file_limit or recursion.max_rows, as it will again.
func passedLimit(err error) bool { return database.HasCode(err, pgerrcode.ConfigurationLimitExceeded) }

// isTransient reports whether trying the same thing later may work.
func isTransient(err error) bool {
	if passedLimit(err) {
		return false
	}
	return database.IsTransient(err) || errors.Is(err, store.ErrBusy) || errors.Is(err, store.ErrGone) ||
		errors.Is(err, apply.ErrDeposed) || errors.Is(err, apply.ErrCaptureChanged) || errors.Is(err, store.ErrRestoring)
}

// cannotRun reports whether the query fails whatever the data.
func cannotRun(err error) bool {
	var unsupported *query.Unsupported
	var forbidden *store.Forbidden
	if _, ofRows := errors.AsType[*rebuild.RowsFailed](err); ofRows {
		return false
	}
	return errors.As(err, &unsupported) || errors.As(err, &forbidden) || database.InClass(err, pgerrcode.IsSyntaxErrororAccessRuleViolation,
		pgerrcode.IsFeatureNotSupported, pgerrcode.IsInvalidSchemaName, pgerrcode.IsDependentPrivilegeDescriptorsStillExist)
}

// forLog describes a rebuild's error without any row's value, which belongs in the database and not in a log.
func forLog(err error) string {
	if cannotRun(err) {
		return database.Explain(err)
	}
	return withoutValues(err)
}

// withoutValues describes an error that any row may have raised, whatever its SQLSTATE.
func withoutValues(err error) string {
	if code := database.Code(err); code != "" {
		return "SQLSTATE " + code
	}
	return database.Explain(err)
}
