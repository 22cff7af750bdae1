package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// FeedsSuffix makes the name of the stream of feeds from that of the stream of batches.
const FeedsSuffix = "_feeds"

// The headers of a feed's message. docs/feeds.md describes them.
const (
	headerCursor   = "Summaryctl-Cursor"
	headerPrevious = "Summaryctl-Previous"
	headerSince    = "Summaryctl-Since"
)

// FeedsConfig returns the configuration with which a missing stream of feeds is created.
func FeedsConfig(name string, o Options) jetstream.StreamConfig {
	config := Config(name, o)
	config.Description, config.Subjects = "summaryctl feeds", []string{name + ".>"}
	config.Discard, config.MaxAge = jetstream.DiscardOld, o.FeedMaxAge
	config.Duplicates = min(config.Duplicates, config.MaxAge)
	return config
}

// Feeds is the JetStream to which feeds are published.
type Feeds struct {
	options Options
	log     *slog.Logger
	batches *Conn
	own     string

	mu       sync.Mutex
	embedded *Conn
}

// Feeds returns where feeds go, or nil if the server is embedded and no port is open to read them. ownStream is the
// database's own name for the stream of batches.
func (c *Conn) Feeds(ownStream string) *Feeds {
	if c.Embedded() && c.options.FeedListen == "" {
		return nil
	}
	return &Feeds{options: c.options, log: c.log, batches: c, own: ownStream}
}

// Close stops any embedded server.
func (f *Feeds) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.embedded != nil {
		f.embedded.Close()
	}
}

func (f *Feeds) connect(ctx context.Context) (conn *Conn, name string, err error) {
	if !f.batches.Embedded() {
		_, name, err = f.batches.Find(ctx, Database{OwnStream: f.own})
		return f.batches, name + FeedsSuffix, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	name = cmp.Or(f.options.Name, SharedName) + FeedsSuffix
	if f.embedded == nil {
		f.embedded, err = embedFeeds(f.options, name, f.log)
	}
	return f.embedded, name, err
}

// Open finds or creates the stream, and starts any embedded server.
func (f *Feeds) Open(ctx context.Context) (*Conn, jetstream.Stream, error) {
	conn, name, err := f.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	found, err := conn.js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config := FeedsConfig(name, f.options)
		if config.Duplicates = 0; conn.Embedded() {
			config.Replicas = 1
		}
		found, err = conn.js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("open the stream %s (it can be made from summaryctl stream-config --feeds): %w", name, err)
	}
	config := found.CachedInfo().Config
	if !slices.Contains(config.Subjects, name+".>") || config.Retention != jetstream.LimitsPolicy || config.Discard != jetstream.DiscardOld || config.DenyPurge {
		return nil, nil, fmt.Errorf("the stream %s needs the subject %[1]s.>, limits retention, to discard old messages and to allow purging; "+
			"change it to match summaryctl stream-config --feeds", name)
	}
	return conn, found, nil
}

// Token turns any text into one token of a subject: each byte but a letter, a digit, _ and - becomes % and two hex digits.
func Token(text string) string {
	var token strings.Builder
	for _, b := range []byte(text) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_' || b == '-' {
			token.WriteByte(b)
		} else {
			fmt.Fprintf(&token, "%%%02X", b)
		}
	}
	return cmp.Or(token.String(), "%")
}

// FeedPublisher sends one feed's messages in order. Its first error sticks until Flush returns it.
type FeedPublisher struct {
	*Publisher
	// Prefix starts each of its subjects.
	Prefix string
}

// Publisher returns a publisher for the feed of a table.
func (f *Feeds) Publisher(ctx context.Context, database, schema, table string) (*FeedPublisher, error) {
	conn, found, err := f.Open(ctx)
	if err != nil {
		return nil, err
	}
	prefix := strings.Join([]string{found.CachedInfo().Config.Name, Token(database), Token(schema), Token(table), ""}, ".")
	return &FeedPublisher{Publisher: conn.channel(found, prefix).Publisher(), Prefix: prefix}, nil
}

// PartSize returns the most bytes that one message may carry.
func (p *FeedPublisher) PartSize() int { return p.channel.partSize }

// Purge removes the feed's messages.
func (p *FeedPublisher) Purge(ctx context.Context) error { return p.channel.Empty(ctx) }

// FeedMessage has the events that lead from one cursor to another.
type FeedMessage struct {
	Subject          string // after the prefix
	Cursor, Previous string
	Events           []byte
	// Since, if set, is the sequence number at which the present rows begin.
	Since uint64
	// After, if set, is the sequence number that the subject's last message must have.
	After uint64
}

// Send publishes a message.
func (p *FeedPublisher) Send(ctx context.Context, m FeedMessage) {
	header := nats.Header{headerCursor: {m.Cursor}}
	if m.Previous != "" {
		header.Set(headerPrevious, m.Previous)
	}
	if m.Since != 0 {
		header.Set(headerSince, fmt.Sprint(m.Since))
	}
	if m.After != 0 {
		header.Set(jetstream.ExpectedLastSubjSeqHeader, fmt.Sprint(m.After))
	}
	p.publish(ctx, p.Prefix+m.Subject, header, m.Events)
}

// Has reports whether the stream still has the message of this feed with a sequence number and a cursor.
func (p *FeedPublisher) Has(ctx context.Context, sequence uint64, cursor string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	found, err := p.channel.stream.GetMsg(ctx, sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	return err == nil && strings.HasPrefix(found.Subject, p.Prefix) && found.Header.Get(headerCursor) == cursor, err
}
