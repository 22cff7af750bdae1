package rebuild

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// suspects says among which keys to look for new failures. Those that are held are always tried again.
type suspects int

const (
	noKeys suspects = iota
	changedKeys
	allKeys
)

// keySearch finds the keys for which a summary's query fails, by running it for ever smaller sets of them. It works in
// the source's open transaction.
type keySearch struct {
	store.Sessions
	compiled *inspect.Compiled
	position store.Position
	sources  []int32 // of the plan's inputs; needed only for changedKeys
	// table, if set, is a build whose view of the summary exists. rejected has the keys' rows tried on it too.
	table    *builds.Build
	rejected bool

	held store.Held
	room int // how many more may be held
	most int
}

// run returns the keys that have to be held now.
func (s *keySearch) run(ctx context.Context, among suspects) (_ store.Held, err error) {
	beneath, err := store.HeldBeneath(ctx, s.Source, s.compiled.ID)
	if err != nil {
		return nil, err
	}
	for _, key := range beneath.Keys {
		if err := s.hold(ctx, store.HeldKey{Key: key, Beneath: true, Error: "a summary that it reads holds this key"}); err != nil {
			return nil, err
		}
	}
	if s.most, err = store.MaxHeldKeys(ctx, s.Source); err != nil {
		return nil, err
	}
	s.room = s.most
	keyType, rejected := s.compiled.Keyed.Type, s.rejected
	for _, key := range s.position.Held.Keys(keyType).Minus(s.held.Keys(keyType)).Values {
		s.rejected = rejected || pgerrcode.IsIntegrityConstraintViolation(s.position.Held.Find(key).SQLState)
		if err := s.retry(ctx, store.Keys{Type: keyType, Values: []store.Key{key}}); err != nil {
			return nil, err
		}
	}
	s.rejected = rejected
	if among == noKeys {
		return s.held, nil
	}
	keys, err := s.suspects(ctx, among)
	if err != nil || len(keys.Values) == 0 {
		return s.held, err
	}
	before := len(s.held)
	failure, err := s.bisect(ctx, keys)
	if err == nil && failure != nil && len(s.held)-before == len(keys.Values) {
		err = s.checkOwn(ctx, among, keys, failure)
	}
	return s.held, err
}

// retry tries a held key again, unless it is no value any more, as after its enum label was renamed.
func (s *keySearch) retry(ctx context.Context, key store.Keys) error {
	invalid, err := s.attempt(ctx, "SELECT "+key.Has("NULL::"+key.Type))
	if invalid == nil && err == nil {
		_, err = s.bisect(ctx, key)
	}
	return err
}

// checkOwn is for when all suspects fail. Unless some other key passes, the error is in what they share.
func (s *keySearch) checkOwn(ctx context.Context, among suspects, failed store.Keys, failure error) error {
	if shared, err := s.try(ctx, store.Keys{Type: failed.Type}); err != nil {
		return err
	} else if shared != nil || among == allKeys && len(failed.Values) > 1 && len(s.position.Held) == 0 {
		return &RowsFailed{failure}
	}
	return nil
}

// suspects lists keys that are not held.
func (s *keySearch) suspects(ctx context.Context, among suspects) (store.Keys, error) {
	readers, err := builds.Readers(ctx, s.Source, s.compiled.Captured, s.sources)
	if err != nil {
		return store.Keys{}, err
	}
	known := s.held.Keys(s.compiled.Keyed.Type)
	var parts []string
	for _, reader := range readers {
		rows := reader.Rows()
		if among == changedKeys {
			rows = reader.Pending(database.Literal(s.position.Snapshot.String())+"::pg_snapshot", "w <> 0")
		}
		for _, key := range reader.Keys {
			parts = append(parts, fmt.Sprintf("SELECT (%s)::%s FROM (%s) i", key, known.Type, rows))
		}
	}
	keys, err := store.DistinctKeys(ctx, s.Source, strings.Join(parts, " UNION ALL "), known)
	if database.Code(err) != "" && !database.IsTransient(err) {
		err = &RowsFailed{err} // the key itself cannot be computed
	}
	return keys, err
}

// bisect holds those of some keys that fail, and returns the error that they give together.
func (s *keySearch) bisect(ctx context.Context, keys store.Keys) (failure, err error) {
	if failure, err = s.try(ctx, keys); failure == nil {
		return nil, err
	}
	if len(keys.Values) > 1 {
		for half := range slices.Chunk(keys.Values, (len(keys.Values)+1)/2) {
			if _, err := s.bisect(ctx, store.Keys{Type: keys.Type, Values: half}); err != nil {
				return nil, err
			}
		}
		return failure, nil
	}
	if s.room--; s.room < 0 {
		return nil, &RowsFailed{fmt.Errorf("more keys fail than exceptions.max_held_keys, which is %d: %w", s.most, failure)}
	}
	return failure, s.hold(ctx, store.HeldKey{Key: keys.Values[0], SQLState: database.Code(failure), Error: database.Explain(failure)})
}

func (s *keySearch) hold(ctx context.Context, key store.HeldKey) (err error) {
	key.TriedAt = time.Now()
	if earlier := s.position.Held.Find(key.Key); earlier != nil {
		key.ID, key.FailedAt, key.Tries = earlier.ID, earlier.FailedAt, earlier.Tries+1
	} else {
		key.FailedAt, key.Tries = key.TriedAt, 1
		key.ID, err = store.NewExceptionID(ctx, s.Source)
	}
	s.held = append(s.held, key)
	return err
}

// try runs the query for some keys, and returns its own error apart from any other.
func (s *keySearch) try(ctx context.Context, keys store.Keys) (failure, err error) {
	// A whole row has PostgreSQL compute every column.
	failure, err = s.attempt(ctx, "SELECT pg_catalog.count(ROW(summaryctl_row.*)) FROM ("+s.compiled.KeyQuery(keys.Has)+") summaryctl_row")
	if failure != nil || err != nil || !s.rejected || s.table == nil {
		return failure, err
	}
	return s.tryToWrite(ctx, keys)
}

// tryToWrite returns the violation of a user's constraint that the rows of some keys would cause in the summary's table.
func (s *keySearch) tryToWrite(ctx context.Context, keys store.Keys) (failure, err error) {
	if err := s.Target.Do(ctx, "SAVEPOINT trial"); err != nil {
		return nil, err
	}
	p := s.table.Plan
	rows, err := QueryRows(ctx, s.Sessions, s.compiled.View(), s.table, s.compiled.KeyQuery(keys.Has))
	if err == nil {
		err = s.Target.Do(ctx, p.Write(nil, p.Difference(p.Weighted(rows), keys.Has)))
	}
	if undone := s.Target.Do(ctx, "ROLLBACK TO trial; RELEASE trial"); undone != nil || !isRejection(err) {
		return nil, errors.Join(err, undone)
	}
	return err, nil
}

func isRejection(err error) bool {
	return database.InClass(err, pgerrcode.IsIntegrityConstraintViolation)
}

func (s *keySearch) attempt(ctx context.Context, query string) (failure, err error) {
	begin := "SAVEPOINT trial"
	if s.compiled.Recurses() {
		// Unlike the plan, the query has no limit on a recursion that never ends.
		begin += fmt.Sprintf("; SET LOCAL statement_timeout = %d", int(2000+5000*s.position.BuildSeconds))
	}
	if err := s.Source.Do(ctx, begin); err != nil {
		return nil, err
	}
	failure = s.Source.Do(ctx, query)
	if err := s.Source.Do(ctx, "ROLLBACK TO trial; RELEASE trial"); err != nil {
		return nil, errors.Join(failure, err)
	}
	switch {
	case s.compiled.Recurses() && database.HasCode(failure, pgerrcode.QueryCanceled):
		return nil, errEndless
	case failure != nil && (database.Code(failure) == "" || database.IsTransient(failure)):
		return nil, failure
	}
	return failure, nil
}

var errEndless = &RowsFailed{errors.New("the query fails, and its recursion takes too long to find out for which keys")}
