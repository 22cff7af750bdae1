// Package cases reads acceptance cases: psql input, divided by directives.
//
//	--@ needs VERSION         the case is skipped on an older PostgreSQL
//	--@ needs icu             the case is skipped on a PostgreSQL that was built without ICU
//	--@ setup                 run once
//	--@ summary NAME [full]   a query to keep incrementally; its maintenance may be full only where marked
//	--@ step [unchecked]      run on a fresh connection, then compare every summary unless unchecked
//	--@ refused NAME WORD     a query that create must refuse with WORD in its message, leaving nothing behind
//	--@ allow rebuild         without it, a case fails if a summary was rebuilt
package cases

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Verb is a directive's first word.
type Verb string

// The directives that have a body.
const (
	Setup   Verb = "setup"
	Summary Verb = "summary"
	Step    Verb = "step"
	Refused Verb = "refused"
)

// Case is one parsed file.
type Case struct {
	AllowRebuild bool
	Needs        int // a major version of PostgreSQL
	NeedsICU     bool
	Sections     []Section
}

// Section is a directive and the text below it.
type Section struct {
	Verb Verb
	Line int
	Body string

	Name      string // of a summary, kept or refused
	Word      string // that a refusal must mention
	MayBeFull bool
	Unchecked bool
}

// Parse reads a case. Text before the first directive is a comment.
func Parse(text string) (Case, error) {
	var parsed Case
	body := new(string)
	number := 0
	for line := range strings.Lines(text) {
		number++
		directive, ok := strings.CutPrefix(line, "--@ ")
		if !ok {
			*body += line
			continue
		}
		words := strings.Fields(directive)
		if slices.Equal(words, []string{"allow", "rebuild"}) {
			parsed.AllowRebuild, body = true, new(string)
			continue
		}
		if slices.Equal(words, []string{"needs", "icu"}) {
			parsed.NeedsICU, body = true, new(string)
			continue
		}
		if len(words) == 2 && words[0] == "needs" {
			if version, err := strconv.Atoi(words[1]); err == nil {
				parsed.Needs, body = version, new(string)
				continue
			}
		}
		section, ok := parseDirective(words)
		if !ok {
			return Case{}, fmt.Errorf("line %d: unknown directive %q", number, strings.TrimSpace(line))
		}
		section.Line = number
		parsed.Sections = append(parsed.Sections, section)
		body = &parsed.Sections[len(parsed.Sections)-1].Body
	}
	if len(parsed.Sections) == 0 {
		return Case{}, errors.New("the case has no sections")
	}
	return parsed, nil
}

func parseDirective(words []string) (Section, bool) {
	if len(words) == 0 {
		return Section{}, false
	}
	verb, args := Verb(words[0]), words[1:]
	switch {
	case (verb == Setup || verb == Step) && len(args) == 0:
		return Section{Verb: verb}, true
	case verb == Step && len(args) == 1 && args[0] == "unchecked":
		return Section{Verb: verb, Unchecked: true}, true
	case verb == Summary && (len(args) == 1 || len(args) == 2 && args[1] == "full"):
		return Section{Verb: verb, Name: args[0], MayBeFull: len(args) == 2}, true
	case verb == Refused && len(args) == 2:
		return Section{Verb: verb, Name: args[0], Word: args[1]}, true
	}
	return Section{}, false
}
