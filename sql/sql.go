// Package sql holds the drop-in scripts, exactly as they are shipped.
package sql

import (
	"embed"
	"fmt"
	"io/fs"
	"strings"
)

//go:generate sh -c "go run ../cmd/summaryctl sql > install.sql"

//go:embed preamble.sql schema/*.sql functions/*.sql
var parts embed.FS

// Install creates the catalog and the SQL interface, or upgrades them. It is safe to run again.
var Install = assemble()

// Uninstall removes every trigger and schema of summaryctl's and leaves the summaries as plain tables.
//
//go:embed uninstall.sql
var Uninstall string

const migration = `
DO $migration$
BEGIN
IF pg_catalog.to_regnamespace('summaryctl_private') IS NOT NULL THEN
  IF (SELECT version FROM summaryctl_private.meta) >= %[1]d THEN
    RETURN;
  END IF;
END IF;
%[2]s
UPDATE summaryctl_private.meta SET version = %[1]d;
END $migration$;
`

func assemble() string {
	read := func(pattern string) (texts []string) {
		paths, _ := fs.Glob(parts, pattern) // the pattern is well formed
		for _, path := range paths {
			text, _ := parts.ReadFile(path) // it was just listed
			texts = append(texts, string(text))
		}
		return texts
	}
	script := read("preamble.sql")
	for i, text := range read("schema/*.sql") {
		script = append(script, fmt.Sprintf(migration, i+1, text))
	}
	return strings.Join(append(script, read("functions/*.sql")...), "\n")
}
