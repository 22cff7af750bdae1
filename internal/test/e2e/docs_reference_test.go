package e2e

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/config"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/sql"
	"github.com/summaryctl/summaryctl/summaries"
)

// firstGroups returns, in order and once each, what a pattern's group matches.
func firstGroups(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// commandSections splits the command reference by its headings.
func commandSections(t *testing.T) map[string]string {
	t.Helper()
	sections := map[string]string{}
	for _, section := range strings.Split(checkoutText(t, "docs/commands.md"), "\n## ")[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		sections[heading] = body
	}
	return sections
}

// readHelp returns the subcommands and the flags that a command's help lists as its own.
func readHelp(s *summaryctl, command ...string) (subcommands, flags []string) {
	s.t.Helper()
	_, help, _ := strings.Cut(s.call(append(command, "--help")...), "Usage:")
	help, _, _ = strings.Cut(help, "\nGlobal Flags:")
	help, flagLines, _ := strings.Cut(help, "\nFlags:")
	_, commandLines, _ := strings.Cut(help, "\nAvailable Commands:")
	return firstGroups(`(?m)^  ([a-z-]+) `, commandLines), firstGroups(`(?m)^ +(?:-\w, )?(--[a-z-]+)`, flagLines)
}

func TestDocsListEveryCommandAndFlag(t *testing.T) {
	t.Parallel()
	s := newSummaryctl(t, "")
	sections := commandSections(t)
	commands, shared := readHelp(s)
	flagsOf := map[string][]string{"Flags of every command": shared}
	for _, command := range slices.DeleteFunc(commands, func(name string) bool { return name == "help" }) {
		subcommands, flags := readHelp(s, command)
		for _, subcommand := range subcommands {
			if !strings.Contains(sections[command], subcommand) {
				t.Errorf("docs/commands.md lacks %s %s", command, subcommand)
			}
			_, more := readHelp(s, command, subcommand)
			flags = append(flags, more...)
		}
		flagsOf[command] = slices.DeleteFunc(flags, func(flag string) bool { return flag == "--help" })
	}
	if documented, actual := slices.Sorted(maps.Keys(sections)), slices.Sorted(maps.Keys(flagsOf)); !slices.Equal(documented, actual) {
		t.Errorf("docs/commands.md has the sections\n%q, and needs\n%q", documented, actual)
	}
	for command, flags := range flagsOf {
		slices.Sort(flags)
		if documented := firstGroups("[` (](--[a-z][a-z-]*)", sections[command]); !slices.Equal(documented, slices.Compact(flags)) {
			t.Errorf("docs/commands.md gives %s the flags\n%q, and its help has\n%q", command, documented, flags)
		}
	}
}

func TestDocsListEveryJSONField(t *testing.T) {
	t.Parallel()
	sections := commandSections(t)
	for command, results := range map[string][]any{
		"apply":      {summaries.Action{}},
		"suggest":    {summaries.Advice{}, summaries.Suggestion{}, summaries.Estimates{}, summaries.Skipped{}, summaries.Refreshed{}},
		"why":        {summaries.Lineage{}},
		"show":       {summaries.File{}},
		"freeze":     {summaries.Frozen{}},
		"adopt":      {summaries.Candidate{}},
		"status":     {summaries.Status{}, summaries.SummaryStatus{}, summaries.SourceStatus{}},
		"verify":     {summaries.Verification{}},
		"explain":    {summaries.Plan{}, summaries.Operator{}, summaries.State{}},
		"exceptions": {summaries.Exception{}, summaries.Change{}},
		"doctor":     {summaries.Finding{}},
	} {
		for _, result := range results {
			for _, field := range reflect.VisibleFields(reflect.TypeOf(result)) {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if field.IsExported() && !field.Anonymous && name != "-" && !strings.Contains(sections[command], "`"+name+"`") {
					t.Errorf("docs/commands.md lacks the field %q of %s", name, command)
				}
			}
		}
	}
}

func TestDocsListEverySetting(t *testing.T) {
	t.Parallel()
	keyCells := firstGroups("(?m)^\\| (`[^|]+)\\|", checkoutText(t, "docs/settings.md"))
	documented := firstGroups("`([a-z_.]+)`", strings.Join(keyCells, " "))
	if keys := slices.Sorted(slices.Values(config.Keys)); !slices.Equal(documented, keys) {
		t.Errorf("docs/settings.md has the keys\n%q, and the settings are\n%q", documented, keys)
	}
}

func TestDocsListTheSQLInterface(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(sql.Install)
	page := checkoutText(t, "docs/sql-interface.md")
	for name := range strings.FieldsSeq(db.Value(`SELECT string_agg(name, ' ') FROM (
		SELECT 'summaryctl.' || proname || '(' FROM pg_proc WHERE pronamespace = 'summaryctl'::regnamespace
		UNION SELECT unnest(ARRAY['summaryctl.' || table_name, chr(96) || column_name || chr(96)])
		FROM information_schema.columns WHERE table_schema = 'summaryctl') names(name)`)) {
		if !strings.Contains(page, name) {
			t.Errorf("docs/sql-interface.md lacks %s", name)
		}
	}
}

func TestDocsDescribeTheCatalog(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(sql.Install)
	page := checkoutText(t, "docs/catalog.md")
	for column := range strings.FieldsSeq(db.Value(`SELECT string_agg(relname || '.' || attname, ' ') FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		WHERE relnamespace = 'summaryctl_private'::regnamespace AND relkind = 'r' AND attnum > 0 AND NOT attisdropped`)) {
		table, name, _ := strings.Cut(column, ".")
		if !regexp.MustCompile("(?m)^\\| `" + table + "` .*`" + name + "`").MatchString(page) {
			t.Errorf("docs/catalog.md lacks %s", column)
		}
	}
}
