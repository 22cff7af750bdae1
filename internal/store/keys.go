package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Key is a value of a summary's key, as text that means the same under any settings. Nil is NULL.
type Key = *string

func sameKey(a, b Key) bool { return a == nil && b == nil || a != nil && b != nil && *a == *b }

// Keys is a set of values of one type.
type Keys struct {
	Type   string
	Values []Key
}

// Contains reports whether the set has a key that is spelled like this one.
func (k Keys) Contains(key Key) bool {
	return slices.ContainsFunc(k.Values, func(other Key) bool { return sameKey(key, other) })
}

// Minus returns the keys that others lacks.
func (k Keys) Minus(others Keys) Keys {
	return Keys{k.Type, slices.DeleteFunc(slices.Clone(k.Values), others.Contains)}
}

// Equal reports whether the two sets have the same keys.
func (k Keys) Equal(other Keys) bool {
	return len(k.Minus(other).Values)+len(other.Minus(k).Values) == 0
}

// Has is the condition that a value is in the set. It can use an index, and PostgreSQL carries one key across joins.
func (k Keys) Has(value string) string {
	var values, ways []string
	for _, key := range k.Values {
		if key == nil {
			ways = append(ways, value+" IS NULL")
		} else {
			values = append(values, *key)
		}
	}
	if len(values) == 1 {
		ways = append(ways, value+" = "+database.Literal(values[0])+"::"+k.Type)
	} else if array, _ := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, values, nil); len(values) > 1 { // any strings encode
		ways = append(ways, value+" = ANY ("+database.Literal(string(array))+"::"+k.Type+"[])")
	}
	return strings.Join(append(ways, "false"), " OR ")
}

// Lacks is the condition that a value is not in the set. PostgreSQL tests the cheapest condition first, and it has to be
// this one, since another may fail. An array is costed by its length, so each key gets a condition of its own.
func (k Keys) Lacks(value string) string {
	conds := []string{"true"}
	for _, key := range k.Values {
		conds = append(conds, "("+Keys{k.Type, []Key{key}}.Has(value)+") IS NOT TRUE")
	}
	return strings.Join(conds, " AND ")
}

// Others returns Lacks, or nil for an empty set.
func (k Keys) Others() func(value string) string {
	if len(k.Values) == 0 {
		return nil
	}
	return k.Lacks
}

// HeldKey is a key whose rows stay as they last were.
type HeldKey struct {
	ID       int64     `json:"id"` // in the exception queue
	Key      Key       `json:"key"`
	SQLState string    `json:"sqlstate"`
	Error    string    `json:"error"`
	Tries    int       `json:"tries"`
	FailedAt time.Time `json:"failed_at"`
	TriedAt  time.Time `json:"tried_at"`
	// Beneath is set if a summary that this one reads holds it.
	Beneath bool `json:"beneath,omitempty"`
}

// Held lists a summary's held keys. It is nil if there are none.
type Held []HeldKey

// Keys returns them as a set.
func (h Held) Keys(keyType string) Keys {
	keys := Keys{Type: keyType}
	for _, held := range h {
		keys.Values = append(keys.Values, held.Key)
	}
	return keys
}

// Find returns the entry for a key, or nil.
func (h Held) Find(key Key) *HeldKey {
	if at := slices.IndexFunc(h, func(held HeldKey) bool { return sameKey(held.Key, key) }); at >= 0 {
		return &h[at]
	}
	return nil
}

// Beneath is what the summaries that one reads have held.
type Beneath struct {
	// Keys are those that it has to hold too. StalledBy, if set, says why it cannot advance at all.
	Keys      []Key
	StalledBy string
}

const selectBeneath = "SELECT keys, COALESCE(stalled_by, '') FROM summaryctl_private.held_beneath($1)"

// HeldBeneath returns what the summaries that a definition reads have held.
func HeldBeneath(ctx context.Context, conn *database.Conn, definition int64) (b Beneath, err error) {
	err = conn.QueryRow(ctx, selectBeneath, definition).Scan(&b.Keys, &b.StalledBy)
	return b, err
}

// IsHeldBy reports whether a summary that holds these keys may advance.
func (b Beneath) IsHeldBy(held Held) bool {
	return b.StalledBy == "" && len(Keys{Values: b.Keys}.Minus(held.Keys("")).Values) == 0
}

// DefaultMaxHeldKeys is the default of the setting exceptions.max_held_keys.
const DefaultMaxHeldKeys = 100

// MaxHeldKeys returns that setting as the last run had it.
func MaxHeldKeys(ctx context.Context, conn *database.Conn) (int, error) {
	return database.Value[int](ctx, conn, "SELECT COALESCE(max(max_held_keys), $1) FROM summaryctl_private.meta", DefaultMaxHeldKeys)
}

// SetMaxHeldKeys stores it for every build and batch in the database. Zero selects the default.
func SetMaxHeldKeys(ctx context.Context, conn *database.Conn, keys int) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.meta SET max_held_keys = NULLIF($1::int, 0) WHERE max_held_keys IS DISTINCT FROM NULLIF($1::int, 0)", keys)
}

// NewExceptionID returns a number for a held key.
func NewExceptionID(ctx context.Context, conn *database.Conn) (int64, error) {
	return database.Value[int64](ctx, conn, "SELECT pg_catalog.nextval('summaryctl_private.exceptions_id_seq')")
}

// ReadKey reads a value of a summary's key as a user wrote it. It fails if the summary has no key.
func ReadKey(ctx context.Context, conn *database.Conn, summary int32, value string) (Keys, error) {
	keys := Keys{Values: make([]Key, 1)}
	err := conn.QueryRow(ctx, "SELECT portable, type FROM summaryctl_private.read_key($1, $2)", summary, value).Scan(&keys.Values[0], &keys.Type)
	return keys, err
}

// DistinctKeys returns the values of a query of one column, other than those of a set.
func DistinctKeys(ctx context.Context, conn *database.Conn, query string, others Keys) (Keys, error) {
	values, err := database.Values[Key](ctx, conn, "SELECT summaryctl_private.portable_text(key) FROM (SELECT DISTINCT key::"+others.Type+
		" FROM ("+query+") q(key)) q WHERE "+others.Lacks("key")+" ORDER BY key", database.Unprepared)
	return Keys{others.Type, values}, err
}

// NoteKeys stores which columns of a definition could be its key, and for each table the column that equals its key.
func NoteKeys(ctx context.Context, conn *database.Conn, definition int64, possible []string, columns map[uint32]int16) error {
	return conn.Do(ctx, `WITH explained AS (
			UPDATE summaryctl_private.definitions SET explanation = explanation || jsonb_build_object('PossibleKeys', $2::text[])
			WHERE id = $1 AND explanation -> 'PossibleKeys' IS DISTINCT FROM to_jsonb($2::text[]))
		UPDATE summaryctl_private.reads r SET key_attnum = wanted FROM summaryctl_private.sources s, CAST($3::jsonb ->> s.relid::text AS smallint) wanted
		WHERE r.definition = $1 AND s.id = r.source AND key_attnum IS DISTINCT FROM wanted`, definition, possible, columns)
}
