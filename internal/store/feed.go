package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/database"
)

// The defaults of the settings feed.max_bytes and feed.max_age.
const (
	DefaultFeedLimit = 64 << 20
	DefaultFeedAge   = 24 * time.Hour
)

// WantFeed records whether a summary is to have a feed. Nil changes nothing.
func WantFeed(ctx context.Context, source *database.Conn, summary int32, wanted *bool) error {
	return source.Do(ctx, "SELECT summaryctl_private.want_feed($1, $2) WHERE $2 IS NOT NULL", summary, wanted)
}

// SyncFeed gives a summary's table the feed that it is to have, or none. The caller holds the apply lock.
func SyncFeed(ctx context.Context, s Sessions, summary Summary) error {
	wanted, err := database.Value[bool](ctx, s.Source, "SELECT EXISTS (SELECT FROM summaryctl_private.controls WHERE summary = $1 AND feed)", summary.ID)
	if err != nil {
		return err
	}
	return s.Target.Do(ctx, "SELECT summaryctl_private.set_feed($1::text::uuid, $2)", summary.UID, wanted)
}

// FeedDiffers reports whether SyncFeed has anything to do.
func FeedDiffers(ctx context.Context, target *database.Conn, summary Summary) (bool, error) {
	return database.Value[bool](ctx, target, "SELECT summaryctl_private.feed_sql($1::text::uuid, $2) <> '{}'", summary.UID, summary.Feed)
}

// SetKeyPlace tells a remote target which column, from 1, is a summary's key. Zero is none.
func SetKeyPlace(ctx context.Context, target *database.Conn, uid string, place int) error {
	return target.Do(ctx, "UPDATE summaryctl_private.positions SET key_place = NULLIF($2::int, 0) WHERE uid = $1::text::uuid", uid, place)
}

// TrimFeed stores the size within which writers keep each log, and brings one log within that and an age.
func TrimFeed(ctx context.Context, target *database.Conn, uid string, bytes int64, age time.Duration) error {
	if err := target.Do(ctx, "UPDATE summaryctl_private.meta SET feed_max_bytes = $1 WHERE summaryctl_private.feed_limit() <> $1", bytes); err != nil {
		return err
	}
	return target.Do(ctx, "SELECT summaryctl_private.trim_feed($1::text::uuid, now() - $2::interval)", uid, age)
}

// FeedPlace is a place in a feed's log. Its ID is that of the commit which wrote it.
type FeedPlace struct {
	History   string
	Place, ID int64
}

// FeedPage is a feed's table, the end of its log, and the parts that follow the place that was asked for.
type FeedPage struct {
	Name string // quoted and qualified
	// Target, if set, names the database in which to ask again.
	Target string
	FeedPlace
	Held        []Key
	Columns     []string
	KeyPlace    int    // from 1; zero if there is no key
	KeyType     string // the name of a built-in type, or enum, or empty
	HasPolicies bool
	Parts       []FeedPart
}

// FeedPart is some of a commit's changes. A row is the text of a record, or nil.
type FeedPart struct {
	Place, ID, PreviousID int64
	Ends                  bool
	Held                  []Key
	Olds, News            []*string
}

// ReadFeed needs only SELECT on the summary. What it returns is durable once its transaction has committed.
func ReadFeed(ctx context.Context, conn *database.Conn, name string, path []string, after FeedPlace) (page FeedPage, err error) {
	text, err := database.Value[[]byte](ctx, conn, "SELECT summaryctl.read_feed($1, $2, $3, $4, $5)", name, path, after.History, after.Place, after.ID)
	switch {
	case database.HasCode(err, pgerrcode.InvalidSchemaName):
		return page, ErrNotInstalled
	case database.HasCode(err, pgerrcode.UndefinedFunction):
		return page, &Unfit{"the database's catalog is from before feeds; to upgrade it, start summaryctl run"}
	case err != nil:
		return page, err
	}
	return page, json.Unmarshal(text, &page)
}

// UseFeedSettings gives the open transaction the settings under which a feed's log was written.
func UseFeedSettings(ctx context.Context, conn *database.Conn) error {
	return conn.Do(ctx, `SELECT set_config(split_part(setting, '=', 1), split_part(setting, '=', 2), true) FROM pg_proc p, unnest(proconfig) setting
		WHERE proname = 'log_changes' AND pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'summaryctl_private')`)
}

// FirstPublished returns the earliest place in a feed's log at which a client of NATS can be, given the log's end.
func FirstPublished(ctx context.Context, target *database.Conn, uid string, end FeedPlace) (first FeedPlace, err error) {
	first.History = end.History
	batch := &pgx.Batch{}
	batch.Queue(`INSERT INTO summaryctl_private.feed_starts AS s VALUES ($1::text::uuid, $2, $3)
		ON CONFLICT (uid) DO UPDATE SET history = $2, place = $3 WHERE s.history <> $2`, uid, end.History, end.Place)
	batch.Queue(`SELECT place, id FROM ((SELECT place - 1, previous_id FROM summaryctl_private.feed_log WHERE uid = $1::text::uuid AND previous_id <> commit_id
		AND place > (SELECT place FROM summaryctl_private.feed_starts WHERE uid = $1::text::uuid) ORDER BY place LIMIT 1)
		UNION ALL SELECT $2::bigint, $3::bigint) p(place, id) ORDER BY place LIMIT 1`, uid, end.Place, end.ID).
		QueryRow(func(row pgx.Row) error { return row.Scan(&first.Place, &first.ID) })
	err = target.SendBatch(ctx, batch).Close()
	return first, err
}
