package create

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/summaryctl/summaryctl/internal/store"
)

// undoWithin bounds the cleaning up after a failure.
const undoWithin = 10 * time.Second

// undo cleans up after a build that failed, even if that was because ctx ended or the session was lost.
func undo(ctx context.Context, s store.Sessions, work func(context.Context, store.Sessions) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoWithin)
	defer cancel()
	if s.Source.IsClosed() {
		fresh, err := s.Source.Address.Connect(ctx, "client")
		if err != nil {
			return errors.New("it could not be cleaned up; summaryctl status shows what is left")
		}
		defer fresh.Close()
		if !s.Remote() {
			s.Target = fresh
		}
		s.Source = fresh
	}
	if err := work(ctx, s); err != nil {
		return fmt.Errorf("cleaning up failed too, and summaryctl run or drop will finish it: %w", err)
	}
	return nil
}

// discard removes a summary that was never built, and the catalog if it was installed for that one. A table that
// was to be taken over stays.
func discard(ctx context.Context, s store.Sessions, summary store.Summary, keepTable, uninstall bool) error {
	var err error
	switch {
	case store.Check(ctx, s.Target) != nil:
	case keepTable:
		err = store.ReleaseOutput(ctx, s.Target, summary.UID)
	case s.Remote():
		err = store.DropOutput(ctx, s.Target, summary.UID, false)
	}
	if err != nil {
		return err
	}
	if err := store.RemoveSummary(ctx, s.Source, summary.ID, false); err != nil {
		return err
	}
	if err := store.Tidy(ctx, s.Source, nil); err != nil || !uninstall {
		return err
	}
	return store.UninstallIfUnused(ctx, s.Source)
}
