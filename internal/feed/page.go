package feed

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/summaryctl/summaryctl/internal/store"
)

// Page is one reading of a feed.
type Page struct{ store.FeedPage }

// End returns the cursor of the log's last commit.
func (p Page) End() Cursor { return Cursor(p.FeedPlace) }

// Follows reports whether the log goes on from the cursor with which the page was read.
func (p Page) Follows(from Cursor) bool { return len(p.Parts) > 0 || p.End() == from }

// After returns the cursor that follows one of the page's parts.
func (p Page) After(part store.FeedPart) Cursor {
	return Cursor{History: p.History, Place: part.Place, ID: part.ID}
}

// Scope is the rows that a subscriber asks for: those of one key, or with the zero value all.
type Scope struct {
	// Key has one spelling for all values that are equal.
	Key         string
	Keyed, Null bool
}

// hasSpellings reports whether keyOf gives one spelling to several texts of the key's type.
func (p Page) hasSpellings() bool {
	return slices.Contains([]string{"numeric", "float4", "float8", "bpchar"}, p.KeyType)
}

func (p Page) keyOf(value *string) Scope {
	switch {
	case value == nil:
		return Scope{Keyed: true, Null: true}
	case p.KeyType == "numeric" && strings.Contains(*value, "."):
		return Scope{Keyed: true, Key: strings.TrimSuffix(strings.TrimRight(*value, "0"), ".")}
	case p.KeyType == "bpchar":
		return Scope{Keyed: true, Key: strings.TrimRight(*value, " ")}
	case p.hasSpellings() && *value == "-0":
		return Scope{Keyed: true, Key: "0"}
	}
	return Scope{Keyed: true, Key: *value}
}

// HeldAmong returns the held keys that a subscriber to a scope is told of.
func (p Page) HeldAmong(held []*string, scope Scope) []*string {
	return slices.DeleteFunc(slices.Clone(held), func(one *string) bool { return scope.Keyed && p.keyOf(one) != scope })
}

// HeldOrHealed returns the keys that are held in only one of two lists.
func (p Page) HeldOrHealed(before, after []*string) (keys []Scope) {
	for _, one := range slices.Concat(before, after) {
		if key := p.keyOf(one); len(p.HeldAmong(before, key)) != len(p.HeldAmong(after, key)) {
			keys = append(keys, key)
		}
	}
	return keys
}

// row reads the text of a record. Nil is no row.
func (p Page) row(record *string) (row Row, key Scope, err error) {
	if record == nil {
		return nil, key, nil
	}
	row = make(Row, len(p.Columns))
	fields, count := pgtype.NewCompositeTextScanner(nil, []byte(*record)), 0
	for ; fields.Next() && count < len(p.Columns); count++ {
		var value *string
		if field := fields.Bytes(); field != nil {
			value = new(string(field))
		}
		if row[p.Columns[count]] = value; count+1 == p.KeyPlace {
			key = p.keyOf(value)
		}
	}
	if count < len(p.Columns) {
		return nil, key, fmt.Errorf("a row in the feed of %s does not have the table's columns; remove the feed and add it again", p.Name)
	}
	return row, key, fields.Err()
}

// Changes passes on each change of a part, once for all rows, and again for each key as a subscriber to that key sees it.
func (p Page) Changes(part store.FeedPart, each func(Scope, Event)) error {
	for i := range part.Olds {
		was, from, err := p.row(part.Olds[i])
		if err != nil {
			return err
		}
		is, to, err := p.row(part.News[i])
		if err != nil {
			return err
		}
		whole := Event{Type: Change, Columns: p.Columns, Old: was, New: is}
		switch each(Scope{}, whole); {
		case p.KeyPlace == 0:
		case was == nil:
			each(to, whole)
		case is == nil || from == to:
			each(from, whole)
		default:
			each(from, Event{Type: Change, Columns: p.Columns, Old: was})
			each(to, Event{Type: Change, Columns: p.Columns, New: is})
		}
	}
	return nil
}
