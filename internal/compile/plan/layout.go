package plan

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// generatedName matches a name that the compiler made up, or a string literal, in which there are none.
var generatedName = regexp.MustCompile(`'[^']*'|\b(?:c_*|k)\d+\b|\bstate_\d+_`)

// Layout digests what the summary and each table of its state hold: their shapes, and the queries that fill them.
// A batch may go on from another plan's state only if the two have one layout.
//
// It stays the same when a source or one of its columns is renamed, or a column is added.
func (p *Plan) Layout() string {
	meaning := []string{p.Shape, p.Result}
	for _, in := range p.Inputs {
		meaning = append(meaning, fmt.Sprint(in.Name, in.Table.OID, in.Table.Only))
		meaning = append(meaning, in.Keys...)
	}
	for _, fill := range p.Fills {
		meaning = append(meaning, fill.Query)
	}
	text := strings.Join(meaning, "\n")
	// These follow renames, and the definition does not.
	for _, sql := range p.UserSQL {
		text = strings.ReplaceAll(text, sql, p.Query)
	}
	// Generated names count up through all the columns of the sources, so they are numbered again in the order of their use.
	numbers := map[string]int{}
	return digest([]string{generatedName.ReplaceAllStringFunc(text, func(name string) string {
		if name[0] == '\'' {
			return name
		}
		if numbers[name] == 0 {
			numbers[name] = len(numbers) + 1
		}
		return fmt.Sprintf("#%d", numbers[name])
	})})
}

func digest(lines []string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}
