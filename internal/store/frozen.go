package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Bound says which rows of a summary are frozen: those whose Column is less than Value.
type Bound struct {
	UID      string `json:"uid"`
	Relation string `json:"relation,omitempty"` // empty in the source database's copy
	Column   string `json:"column_name"`
	Place    int    `json:"place"`
	Value    string `json:"value"`
	Type     string `json:"type"`
}

const boundParameter = "jsonb_populate_record(NULL::summaryctl_private.frozen, $2)"

// LoadBound returns a summary's bound, or nil.
func LoadBound(ctx context.Context, conn *database.Conn, uid string) (*Bound, error) {
	return database.Value[*Bound](ctx, conn, "SELECT (SELECT to_jsonb(f) FROM summaryctl_private.bound_of($1::text::uuid) f WHERE uid IS NOT NULL)", uid)
}

// SettleBound puts a summary's bound back in each catalog that has lost it. It comes before any write to the table.
func SettleBound(ctx context.Context, s Sessions, uid string) error {
	for _, conn := range s.All() {
		if err := conn.Do(ctx, "SELECT summaryctl_private.settle_bound($1::text::uuid)", uid); err != nil {
			return err
		}
	}
	if !s.Remote() {
		return nil
	}
	bound, err := LoadBound(ctx, s.Target, uid)
	if err != nil || bound == nil {
		return err
	}
	bound.Relation = ""
	return s.Source.Do(ctx, "SELECT summaryctl_private.store_bound($1::text::uuid, "+boundParameter+`)
		WHERE (summaryctl_private.bound_of($1::text::uuid)).uid IS NULL`, uid, bound)
}

// NewBound checks a column and a value, in the database that holds the summary's table, and changes nothing.
func NewBound(ctx context.Context, s Sessions, summary Summary, column, before string) (*Bound, error) {
	var names []string
	var settings map[string]string
	err := s.Source.QueryRow(ctx, "SELECT names::text[], settings FROM summaryctl_private.query_columns($1)", summary.ID).Scan(&names, &settings)
	if err != nil {
		return nil, err
	}
	return database.Value[*Bound](ctx, s.Target, "SELECT to_jsonb(summaryctl_private.new_bound($1::text::uuid, $2, $3, $4::text[]::name[], $5))",
		summary.UID, column, before, names, settings)
}

// HasBound reports whether a summary has this bound already, or with nil whether it has none.
func HasBound(ctx context.Context, conn *database.Conn, uid string, bound *Bound) (bool, error) {
	return database.Value[bool](ctx, conn, "SELECT summaryctl_private.has_bound($1::text::uuid, "+boundParameter+")", uid, withoutRelation(bound))
}

// withoutRelation returns a bound as a database that lacks the table stores it.
func withoutRelation(bound *Bound) *Bound {
	if bound == nil {
		return nil
	}
	copied := *bound
	copied.Relation = ""
	return &copied
}

// SetBound stores a summary's bound, or with nil takes it away, and marks the summary for a rebuild. The caller holds
// the apply lock.
func SetBound(ctx context.Context, s Sessions, uid string, bound *Bound) error {
	const set = "SELECT summaryctl_private.set_bound($1::text::uuid, " + boundParameter + ")"
	// The user may delete source rows after this commit, so it must be durable.
	err := s.Target.WithLockRetry(ctx, nil, func() error {
		if err := s.Target.Do(ctx, "SET LOCAL synchronous_commit = on"); err != nil {
			return err
		}
		return s.Target.Do(ctx, set, uid, bound)
	})
	if err != nil || !s.Remote() {
		return err
	}
	return s.Source.Do(ctx, set, uid, withoutRelation(bound))
}

// CatchUpInputs makes the summaries that one reads reflect all that is committed.
func CatchUpInputs(ctx context.Context, conn *database.Conn, summary int32, waiting func()) error {
	return conn.WithLockRetry(ctx, waiting, func() error { return conn.Do(ctx, "SELECT summaryctl_private.catch_up_inputs($1)", summary) })
}

// FreezeWarning returns a warning if a summary's later rows may depend on source rows of the frozen period.
func FreezeWarning(ctx context.Context, conn *database.Conn, summary int32, bound Bound) (warning string, err error) {
	bound.Relation = ""
	err = conn.WithLockRetry(ctx, nil, func() error {
		warning, err = database.Value[string](ctx, conn, "SELECT COALESCE(summaryctl_private.freeze_warning($1, "+boundParameter+"), '')", summary, bound)
		return err
	})
	return warning, err
}

// Thawed is documented as summaries.Thawed.
type Thawed struct{ Matched, Removed, Added int64 }

// ThawHere computes the frozen rows that meet a condition again, for a summary in the source database.
func ThawHere(ctx context.Context, conn *database.Conn, summary int32, condition string, possibleKeys []string, dryRun bool) (t Thawed, err error) {
	err = conn.QueryRow(ctx, "SELECT * FROM summaryctl_private.thaw_here($1, $2, $3::text[]::name[], $4)", summary, condition, possibleKeys, dryRun).
		Scan(&t.Matched, &t.Removed, &t.Added)
	return t, err
}

// ThawedPart checks a condition in a target, and returns the one that selects its frozen rows there.
func ThawedPart(ctx context.Context, conn *database.Conn, uid, condition string, possibleKeys, columns []string, settings map[string]string) (string, error) {
	return database.Value[string](ctx, conn, "SELECT summaryctl_private.thawed_part($1::text::uuid, $2, $3::text[]::name[], $4::text[]::name[], $5)",
		uid, condition, possibleKeys, columns, settings)
}

// ThawPart makes that part of the table equal the same part of a FROM item, in the target's open transaction.
func ThawPart(ctx context.Context, conn *database.Conn, uid, part, rows string, settings map[string]string, dryRun bool) (t Thawed, err error) {
	if err := conn.Do(ctx, "CREATE TEMP TABLE summaryctl_thawed ON COMMIT DROP AS SELECT * FROM "+rows+" q"); err != nil {
		return t, err
	}
	err = conn.QueryRow(ctx, "SELECT * FROM summaryctl_private.thaw_part($1::text::uuid, $2, 'pg_temp.summaryctl_thawed'::text::regclass, $3, $4)", uid, part, settings, dryRun).
		Scan(&t.Matched, &t.Removed, &t.Added)
	return t, err
}
