// Package sql holds the drop-in scripts, exactly as they are shipped.
//
// The install script is made of schema/NNN_*.sql, each of which runs once in a database, and functions/*/*.sql, all
// of which run whenever anything has changed.
package sql

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"strings"
	"text/template"
)

//go:generate sh -c "go run ../cmd/summaryctl sql > install.sql"

// The first keys of summaryctl's advisory locks.
const (
	LockInstall = 1935868416 + iota
	LockLeader
	LockConsumer
	LockApply
	LockClock
	LockStall
)

//go:embed install.sql.tmpl schema/*.sql functions/*/*.sql
var files embed.FS

// subjects are the folders of functions, in the order in which they run; the files of each run in the order of their
// names. A view, a parsed function body and a statement that runs at once have to come after what they name.
var subjects = []string{"basics", "capture", "definitions", "tables", "fresh_views", "restores", "feeds", "tenant_views", "interface", "finish"}

var parts = readParts()

// Version is the version of the catalog that Install makes: the number of its last migration.
var Version = parts.Version

// Digest identifies the text of Install.
var Digest = parts.Digest

// Install creates the catalog and the SQL interface, or upgrades them. It is safe to run again.
var Install string = parts.text

// Uninstall removes every trigger and schema of summaryctl's and leaves the summaries as plain tables.
//
//go:embed uninstall.sql
var Uninstall string

type file struct {
	Path, Text string
	Number     int
}

// script is what install.sql.tmpl is filled from.
type script struct {
	Migrations, Functions []file
	Locks                 map[string]int
	Version               int
	Digest                string

	text string
}

func readParts() script {
	s := script{
		Migrations: read("schema/*.sql"),
		Locks:      map[string]int{"install": LockInstall, "leader": LockLeader, "consumer": LockConsumer, "apply": LockApply, "clock": LockClock, "stall": LockStall},
	}
	for _, subject := range subjects {
		s.Functions = append(s.Functions, read("functions/"+subject+"/*.sql")...)
	}
	// Every process does this at its start, so the script is rendered only once.
	const unknown = "{digest of the script}"
	s.Version, s.Digest = len(s.Migrations), unknown
	text := s.render()
	s.Digest = fmt.Sprintf("%.16x", sha256.Sum256([]byte(text)))
	s.text = strings.ReplaceAll(text, unknown, s.Digest)
	return s
}

func read(pattern string) (found []file) {
	paths, _ := fs.Glob(files, pattern) // the pattern is well formed
	for i, path := range paths {
		text, _ := files.ReadFile(path) // it was just listed
		found = append(found, file{Path: path, Text: string(text), Number: i + 1})
	}
	return found
}

func (s script) render() string {
	var text strings.Builder
	text.Grow(1 << 19)
	if err := template.Must(template.ParseFS(files, "install.sql.tmpl")).Execute(&text, s); err != nil {
		panic(err)
	}
	return text.String()
}
