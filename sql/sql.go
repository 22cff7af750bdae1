// Package sql embeds the drop-in scripts, exactly as they are shipped.
package sql

import _ "embed"

// Install creates the catalog and the SQL interface. It is safe to run again.
//
//go:embed install.sql
var Install string

// Uninstall removes every trigger and schema of summaryctl's and leaves the summaries as plain tables.
//
//go:embed uninstall.sql
var Uninstall string
