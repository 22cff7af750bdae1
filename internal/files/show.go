package files

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/internal/store"
)

// File is documented as summaries.File.
type File struct {
	Name     string
	FileName string
	Text     string
}

// Show returns the files that describe the named summaries, or all.
func (c Syncer) Show(ctx context.Context, names ...string) ([]File, error) {
	files := []File{}
	err := c.Each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		file, err := c.show(ctx, conn, summary)
		if err == nil {
			files = append(files, file)
		}
		return err
	})
	return files, err
}

func (c Syncer) show(ctx context.Context, conn *database.Conn, s store.Summary) (File, error) {
	stored, err := store.LoadDefinition(ctx, conn, s.Definition)
	if err != nil {
		return File{}, err
	}
	file := definitions.File{Name: s.Name, Strategy: stored.Strategy, Every: stored.Every, Target: s.Target, Feed: s.Feed}
	if file.Key, err = database.Value[string](ctx, conn, "SELECT COALESCE(quote_ident(NULLIF($1, '')), '')", stored.Key); err != nil {
		return File{}, err
	}
	if file.Query, err = presentQuery(ctx, conn, stored); err != nil {
		return File{}, err
	}
	if file.FreshView, err = store.FreshViewName(ctx, conn, s.ID); err != nil {
		return File{}, err
	}
	remarks, err := remarksOn(ctx, conn, s, stored)
	if err != nil {
		return File{}, err
	}
	err = c.WithTarget(ctx, conn, s.Target, func(sessions store.Sessions) error {
		for _, relation := range []string{s.Name, file.FreshView} {
			if relation == "" {
				continue
			}
			statements, err := store.FileStatements(ctx, sessions.Target, relation)
			if err != nil {
				return err
			}
			for _, statement := range statements {
				file.Extras = append(file.Extras, definitions.Extra{SQL: statement})
			}
		}
		return nil
	})
	return File{Name: s.Name, FileName: fileName(s), Text: file.Format(remarks)}, err
}

// presentQuery returns the query as written if that still means the same, and otherwise as PostgreSQL prints it. It also
// uses the printed form where it cannot check, as on a standby.
func presentQuery(ctx context.Context, conn *database.Conn, d store.Definition) (string, error) {
	same, err := store.MeansTheSame(ctx, conn, d.ID, d.Query)
	if same || err != nil && !database.HasCode(err, pgerrcode.ReadOnlySQLTransaction) {
		return d.Query, err
	}
	return store.DefinitionText(ctx, conn, d.ID)
}

// remarksOn says what a file cannot set: the bound of frozen rows, and settings that differ from this session's.
func remarksOn(ctx context.Context, conn *database.Conn, s store.Summary, d store.Definition) (remarks []string, err error) {
	bound, err := store.LoadBound(ctx, conn, s.UID)
	if err != nil {
		return nil, err
	}
	if bound != nil {
		remarks = append(remarks, fmt.Sprintf("Its rows are frozen where %s is before %s.", bound.Column, bound.Value))
	}
	settings, err := store.UserSettings(ctx, conn)
	for _, name := range slices.Sorted(maps.Keys(d.Settings)) {
		if name != "search_path" && d.Settings[name] != settings[name] {
			remarks = append(remarks, fmt.Sprintf("It was defined with %s set to %s.", name, d.Settings[name]))
		}
	}
	return remarks, err
}

var notPlain = regexp.MustCompile(`[^a-z0-9_]`)

// fileName uses only characters that every file system accepts and distinguishes.
func fileName(s store.Summary) string {
	name := notPlain.ReplaceAllString(strings.ToLower(s.Schema), "_") + "." + notPlain.ReplaceAllString(strings.ToLower(s.Table), "_")
	if name != s.Schema+"."+s.Table {
		name += fmt.Sprintf("-%d", s.ID)
	}
	return strings.TrimPrefix(name, "public.") + ".sql"
}
