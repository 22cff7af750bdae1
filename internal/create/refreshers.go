package create

import (
	"regexp"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/store"
)

// A function's body is text in any language, and may build its statements as it runs, so it is searched for words.
var (
	sqlComment = regexp.MustCompile(`(?s)('[^']*')|--[^\n]*|/\*.*?\*/`)
	// Its group is the view's name, or empty where the statement is put together from parts.
	refreshStatement = regexp.MustCompile(`(?i)\brefresh\s+materialized\s+view\b\s*(?:concurrently\b\s*)?(?:(?:"[^"]+"|[\pL\w$]+)\.)?("[^"%']+"|[\pL\w$]*)`)
)

func mentions(text, word string) bool {
	return regexp.MustCompile(`(?i)(^|[^\pL\w$])` + regexp.QuoteMeta(word) + `($|[^\pL\w$])`).MatchString(text)
}

// refreshers finds what runs REFRESH MATERIALIZED VIEW on a view, itself or through other functions.
func refreshers(routines []store.Routine, view string) (triggers, functions []string) {
	bodies := make([]string, len(routines))
	var named, dynamic []string // routines that refresh this view by name, and those that build the name at run time
	for i, r := range routines {
		bodies[i] = sqlComment.ReplaceAllString(r.Body, "$1")
		for _, match := range refreshStatement.FindAllStringSubmatch(bodies[i], -1) {
			if match[1] == "" {
				dynamic = append(dynamic, r.Name)
			} else if strings.ToLower(match[1]) == view || match[1] == `"`+view+`"` {
				named = append(named, r.Name)
			}
		}
	}
	reaches := func(i int, names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name == routines[i].Name || mentions(bodies[i], name) })
	}
	for known := -1; known != len(named); {
		known = len(named)
		for i, r := range routines {
			if !slices.Contains(named, r.Name) && (reaches(i, named) || reaches(i, dynamic) && mentions(bodies[i], view)) {
				named = append(named, r.Name)
			}
		}
	}
	for i, r := range routines {
		refreshes := slices.Contains(named, r.Name)
		if refreshes {
			functions = append(functions, r.Signature)
		}
		for _, trigger := range r.Triggers {
			if refreshes || reaches(i, dynamic) && mentions(trigger.Arguments, view) {
				triggers = append(triggers, trigger.Name)
			}
		}
	}
	return triggers, functions
}
