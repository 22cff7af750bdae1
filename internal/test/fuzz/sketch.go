package fuzz

import (
	"fmt"
	"slices"
	"strings"
)

// The generator writes sketches: SQL with marks that say how it may be simplified. Only the generator knows
// which edits keep a query deterministic (dropping a filter does, dropping a sort key does not), so the
// shrinker makes no others. An edit may leave SQL that is invalid; PostgreSQL then rejects that candidate.
const (
	groupOpen, groupClose   = '⟦', '⟧' // may be replaced by one of its parts
	partOpen, partClose     = '⟨', '⟩' // a part that is printed
	hiddenOpen, hiddenClose = '⟪', '⟫' // a part that is only a replacement
	queryOpen, queryClose   = '⟬', '⟭' // may replace the whole sketch
	beyondMark              = '★'      // a construct that is not in the relational set
)

func enclose(opening rune, text string, closing rune) string {
	return string(opening) + text + string(closing)
}

// reducible formats text that may be replaced by any argument wrapped in part or fallback.
func reducible(format string, args ...any) string {
	return enclose(groupOpen, fmt.Sprintf(format, args...), groupClose)
}

func part(text string) string       { return enclose(partOpen, text, partClose) }
func fallback(text string) string   { return enclose(hiddenOpen, text, hiddenClose) }
func standalone(text string) string { return enclose(queryOpen, text, queryClose) }
func beyond(text string) string     { return string(beyondMark) + text }

// orElse marks text as replaceable by something simpler.
func orElse(text, simpler string) string { return reducible("%s%s", text, fallback(simpler)) }

func optional(text string) string { return orElse(text, "") }

// anyOf joins items so that any but the last one left may be dropped.
func anyOf(items []string, separator string) string {
	if len(items) == 1 {
		return items[0]
	}
	return reducible("%s%s%s", part(items[0]), separator, part(anyOf(items[1:], separator)))
}

// render returns a sketch's SQL, which as part of another sketch is never simplified.
func render(sketch string) string { return strings.ReplaceAll(printed(sketch), string(beyondMark), "") }

// goesBeyond reports whether a sketch's SQL has a construct that is not in the relational set.
func goesBeyond(sketch string) bool { return strings.ContainsRune(printed(sketch), beyondMark) }

func printed(sketch string) string {
	var sql strings.Builder
	hidden := 0
	for _, r := range sketch {
		switch r {
		case hiddenOpen:
			hidden++
		case hiddenClose:
			hidden--
		case groupOpen, groupClose, partOpen, partClose, queryOpen, queryClose:
		default:
			if hidden == 0 {
				sql.WriteRune(r)
			}
		}
	}
	return sql.String()
}

// simplifications returns the sketches that are one edit away and shorter as SQL, the shortest first.
func simplifications(sketch string) []string {
	type span struct {
		start int
		parts []string
	}
	var (
		runes   = []rune(sketch)
		open    []span
		results []string
	)
	for i, r := range runes {
		switch r {
		case groupOpen, partOpen, hiddenOpen, queryOpen:
			open = append(open, span{start: i})
		case groupClose, partClose, hiddenClose, queryClose:
			closed := open[len(open)-1]
			open = open[:len(open)-1]
			inside := string(runes[closed.start+1 : i])
			switch r {
			case groupClose:
				for _, replacement := range closed.parts {
					results = append(results, string(runes[:closed.start])+replacement+string(runes[i+1:]))
				}
			case queryClose:
				results = append(results, inside)
			default:
				open[len(open)-1].parts = append(open[len(open)-1].parts, inside)
			}
		}
	}
	lengths, limit := map[string]int{}, len(render(sketch))
	for _, result := range results {
		lengths[result] = len(render(result))
	}
	results = slices.DeleteFunc(results, func(result string) bool { return lengths[result] >= limit })
	slices.SortStableFunc(results, func(a, b string) int { return lengths[a] - lengths[b] })
	return results
}
