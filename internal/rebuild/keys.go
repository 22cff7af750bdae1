package rebuild

import (
	"context"
	"errors"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// MayBeOfKeys reports whether an error is one that the rows of some keys can cause.
func MayBeOfKeys(err error) bool {
	_, searched := errors.AsType[*RowsFailed](err)
	return !searched && database.Code(err) != "" && !database.IsTransient(err)
}

// SettleKeys applies a summary's pending changes, holds the keys for which its query fails, and builds those for which it
// no longer does. failure is the error that the changes are known to give, if any. It returns the position.
func (j Job) SettleKeys(ctx context.Context, failure error) (position store.Position, err error) {
	among := noKeys
	if err = failure; failure != nil {
		among = changedKeys
	}
	for ; among <= allKeys; among++ {
		j.rejected = j.rejected || isRejection(err)
		err = j.withBacklog(ctx, func(ctx context.Context, b *apply.Backlog) error {
			held, err := j.search(ctx, b, among)
			if err == nil {
				err = j.move(ctx, b, held)
			}
			if err == nil {
				position, err = b.Commit(ctx)
			}
			return err
		})
		if !MayBeOfKeys(err) {
			break
		}
	}
	return position, err
}

// search returns the keys that have to be held for a backlog to be applied.
func (j Job) search(ctx context.Context, b *apply.Backlog, among suspects) (store.Held, error) {
	if beneath, err := store.HeldBeneath(ctx, j.Source, b.Position.Definition); err != nil {
		return nil, err
	} else if beneath.StalledBy != "" {
		return nil, apply.GapHeldKeys
	}
	search := keySearch{Sessions: j.Sessions, compiled: b.Compiled(), position: b.Position, sources: b.Sources(), table: b.Build(), rejected: j.rejected}
	return search.run(ctx, among)
}

func (j Job) withBacklog(ctx context.Context, work func(context.Context, *apply.Backlog) error) error {
	return Pinned(ctx, j.Sessions, j.Summary.View, func(ctx context.Context, _ Moment) error {
		b, err := apply.OpenBacklog(ctx, j.Sessions, j.Summary, j.Applier)
		if err != nil {
			return err
		}
		defer b.Close()
		return work(ctx, b)
	})
}

// move applies what is left of a backlog, and makes these the held keys.
func (j Job) move(ctx context.Context, b *apply.Backlog, held store.Held) error {
	return b.Move(ctx, held, func(reader builds.Reader) (string, error) { return inputRows(ctx, j.Sessions, reader) })
}

// Key builds one key's state and rows again, by retracting and inserting its source rows. It fails if the state of that
// key was not what those rows make it, which takes a whole rebuild.
func (j Job) Key(ctx context.Context, key store.Keys) error {
	if err := apply.Repair(ctx, j.Source, j.Summary); err != nil {
		return err
	}
	return j.withBacklog(ctx, func(ctx context.Context, b *apply.Backlog) error {
		held, err := j.search(ctx, b, changedKeys)
		if err != nil {
			return err
		}
		if err := RefuseHeld(ctx, j.Source, held, key); err != nil {
			return err
		}
		for _, step := range []store.Held{append(store.Held{{Key: key.Values[0]}}, held...), held} {
			if err := j.move(ctx, b, step); err != nil {
				return err
			}
		}
		if differs, err := j.differs(ctx, b, key); err != nil {
			return err
		} else if differs {
			return &apply.NeedsRebuild{Reason: "the state of that key differs from its sources"}
		}
		_, err = b.Commit(ctx)
		return err
	})
}

func (j Job) differs(ctx context.Context, b *apply.Backlog, key store.Keys) (bool, error) {
	for _, conn := range j.All() {
		if err := b.Build().UseSettings(ctx, conn); err != nil {
			return false, err
		}
	}
	oracle, err := QueryRows(ctx, j.Sessions, b.Compiled().View(), b.Build(), b.Compiled().KeyQuery(key.Has))
	if err != nil {
		return false, err
	}
	return database.Value[bool](ctx, j.Target, "SELECT EXISTS ("+b.Build().Plan.Mismatches(oracle, key.Has, 1)+")", database.Unprepared)
}

// KeyIsHeld is the error for a command on a key that cannot be computed.
type KeyIsHeld struct{ Why string }

func (e *KeyIsHeld) Error() string {
	return "that key is held, and heals by itself once its rows are corrected: " + e.Why
}

// RefuseHeld returns KeyIsHeld if a key is among those held, however it is spelled.
func RefuseHeld(ctx context.Context, conn *database.Conn, held store.Held, key store.Keys) error {
	for _, one := range held {
		if one.Key == nil {
			continue
		}
		if same, err := database.Value[bool](ctx, conn, "SELECT "+key.Has("$1::text::"+key.Type), database.Unprepared, *one.Key); err != nil {
			return err
		} else if same {
			return &KeyIsHeld{one.Error}
		}
	}
	return nil
}

// heldKeys returns the keys that a build leaves out. It holds none if the table's rows are not of this query.
func (j Job) heldKeys(ctx context.Context, c *inspect.Compiled, position store.Position, earlier *builds.Build) (store.Held, error) {
	if c.Keyed == nil || j.New {
		return nil, nil
	}
	if c.ID != j.Summary.Definition {
		if same, err := store.IsSameQuery(ctx, j.Source, c.ID, j.Summary.Definition); err != nil || !same {
			return nil, err
		}
	}
	if c.ID != position.Definition {
		position.Held = nil // they may be of another column
	}
	// A table that gets other columns cannot keep their rows.
	table, err := store.FindTable(ctx, j.Target, j.Summary)
	if err != nil {
		return nil, err
	}
	if change, _, err := store.TableChange(ctx, j.Target, table, c.Columns, true); err != nil || change != store.TableUpdate && change != store.TableCreate {
		return nil, err
	}
	search := keySearch{Sessions: j.Sessions, compiled: c, position: position, rejected: j.rejected}
	if earlier != nil && earlier.Plan.Key == c.KeyPlace && earlier.Frozen == c.Frozen {
		if has, err := builds.HasState(ctx, j.Target, earlier.Plan); err != nil {
			return nil, err
		} else if has {
			search.table = earlier
		}
	}
	return search.run(ctx, j.suspects)
}
