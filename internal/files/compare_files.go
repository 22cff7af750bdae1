package files

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/create"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/internal/store"
)

// compareFiles finds what each file calls for.
func (c Syncer) compareFiles(ctx context.Context, files []definitions.File, options ApplyOptions) (pending []pendingFile, err error) {
	paths := map[create.TableName]string{}
	for _, file := range files {
		p, err := c.compareFile(ctx, file, options)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Path, err)
		}
		if other := paths[p.name]; other != "" {
			return nil, client.Errorf(client.Refused, "%s and %s both define %s; remove one", other, file.Path, p.action.Name)
		}
		paths[p.name], pending = file.Path, append(pending, p)
	}
	return pending, nil
}

func (c Syncer) compareFile(ctx context.Context, file definitions.File, options ApplyOptions) (pendingFile, error) {
	p := pendingFile{File: file, action: Action{Notes: []string{}}, request: create.Request{TakeOver: create.TakeOverEmpty, Definition: create.Definition{
		Name: file.Name, Query: file.Query, Strategy: file.Strategy, Every: file.Every, Target: cmp.Or(file.Target, options.Target),
		Replace: true, FreshView: &file.FreshView, Key: &file.Key, Feed: &file.Feed,
	}}}
	if options.TakeOver {
		p.request.TakeOver = create.TakeOverRows
	}
	if err := p.request.Check(); err != nil {
		return p, err
	}
	err := c.Session(ctx, func(conn *database.Conn) (err error) {
		if p.name, err = create.SplitName(ctx, conn, file.Name); err != nil {
			return err
		}
		if p.action.Name, err = database.Value[string](ctx, conn, "SELECT format('%I.%I', $1::text, $2::text)", p.name.Schema, p.name.Table); err != nil {
			return err
		}
		existing, err := create.FindExactly(ctx, conn, p.name)
		if err != nil || existing == nil {
			p.action.Do = "create"
			return err
		}
		p.request.Target = cmp.Or(file.Target, existing.Target)
		return c.compareExisting(ctx, conn, &p, *existing)
	})
	return p, err
}

func (c Syncer) compareExisting(ctx context.Context, conn *database.Conn, p *pendingFile, existing store.Summary) (err error) {
	if p.applied, err = store.Applied[definitions.Extra](ctx, conn, existing.ID); err != nil {
		return err
	}
	if same, err := create.IsInstalled(ctx, conn, existing, p.request.Definition); err != nil || !same {
		p.action.Do = "replace"
		return err
	}
	if differs, err := store.CheckFreshView(ctx, conn, existing.ID, p.request.FreshView); err != nil || differs || p.Feed != existing.Feed {
		p.action.Do = "update"
		return err
	}
	if slices.EqualFunc(p.applied, p.Extras, definitions.Extra.Same) {
		return nil
	}
	// A file that show has written says what is there already.
	shown, err := c.show(ctx, conn, existing)
	if err != nil {
		return err
	}
	present, err := definitions.Parse(shown.Text, nil)
	if err != nil || !slices.EqualFunc(present.Extras, p.Extras, definitions.Extra.Same) {
		p.action.Do = "update"
		return nil
	}
	return c.WithTarget(ctx, conn, existing.Target, func(s store.Sessions) error {
		indexes, err := indexesOf(ctx, s.Target, p.name)
		p.found = append([]definitions.Extra{}, p.Extras...)
		for i, extra := range p.found {
			if at := slices.IndexFunc(indexes, func(index tableIndex) bool { return index.Name == extra.IndexName }); at >= 0 {
				p.found[i].Undo = indexes[at].Drop
			}
		}
		return err
	})
}
