package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// SharedName is the stream that the shipped files define.
const SharedName = "summaryctl"

// DefaultMaxBytes is the size of a new stream.
const DefaultMaxBytes = 1 << 30

const (
	ackWithin = 5 * time.Second
	// partBytes keeps what each consumer buffers small.
	partBytes = 128 << 10
	// headroom is for headers, which count towards a server's limit on a message.
	headroom = 512
)

// Config returns the configuration with which a missing stream is created.
func Config(name string, o Options) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: name, Description: "summaryctl batches", Subjects: []string{"summaryctl." + name + ".>"},
		Retention: jetstream.LimitsPolicy, Discard: jetstream.DiscardNew, Storage: jetstream.FileStorage,
		MaxBytes: o.MaxBytes, MaxAge: time.Hour, Replicas: max(o.Replicas, 1), Duplicates: 2 * time.Minute,
		MaxConsumers: -1, MaxMsgs: -1, MaxMsgsPerSubject: -1, MaxMsgSize: -1,
	}
}

// consumerConfig returns the configuration of a summary's consumer. It keeps nothing of value, since the
// position is in PostgreSQL, so it is made anew whenever anything goes wrong.
func consumerConfig(subjects []string) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{
		Description: "summaryctl", FilterSubjects: subjects, DeliverPolicy: jetstream.DeliverAllPolicy, ReplayPolicy: jetstream.ReplayInstantPolicy,
		AckPolicy: jetstream.AckAllPolicy, AckWait: time.Hour, MaxAckPending: -1, MaxDeliver: -1,
		InactiveThreshold: 5 * time.Minute, MemoryStorage: true, Replicas: 1,
	}
}

// ExampleConsumer returns the configuration of a consumer for summary 1 over source 1, in any generation.
func ExampleConsumer(name string) jetstream.ConsumerConfig {
	ch := &Channel{prefix: "summaryctl." + name + ".*."}
	config := consumerConfig([]string{ch.summarySubject(1), ch.sourceSubject(1)})
	config.Name = "example"
	return config
}

// Channel is one database's share of a stream.
type Channel struct {
	conn     *Conn
	stream   jetstream.Stream
	prefix   string
	partSize int
}

// Database says whose messages a channel carries.
type Database struct {
	OwnStream  string // the stream's name if no other is set or shared
	Generation string // changes with a restore, so that older messages are never read
}

// Find returns the stream to use, if it exists, and its name. One that exists is checked and never altered.
func (c *Conn) Find(ctx context.Context, db Database) (jetstream.Stream, string, error) {
	if err := c.Check(); err != nil {
		return nil, "", err
	}
	names := []string{c.options.Name}
	if c.options.Name == "" {
		// Prefer the database's own stream, or a shared one created later would separate the consumers from the producer.
		names = []string{db.OwnStream, SharedName}
	}
	for _, name := range names {
		found, err := c.js.Stream(ctx, name)
		switch {
		case err == nil:
			return found, name, checkStream(found.CachedInfo().Config)
		case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
			return nil, "", fmt.Errorf("%w; start nats-server with -js, and enable it for the account", err)
		case !errors.Is(err, jetstream.ErrStreamNotFound):
			return nil, "", fmt.Errorf("look up the stream %s: %w", name, err)
		}
	}
	return nil, names[0], nil
}

// Channel finds or creates the stream.
func (c *Conn) Channel(ctx context.Context, db Database) (*Channel, error) {
	found, name, err := c.Find(ctx, db)
	if err != nil {
		return nil, err
	}
	if found == nil {
		options := c.options
		if c.Embedded() {
			options.Replicas = 1
		}
		config := Config(name, options)
		config.Duplicates = 0 // no message has an id, so the server's own window will do
		if found, err = c.js.CreateStream(ctx, config); err != nil {
			return nil, fmt.Errorf("create the stream %s (see the settings nats.max_bytes and nats.replicas, or make it from summaryctl stream-config): %w", name, err)
		}
	}
	return c.channel(found, "summaryctl."+name+"."+db.Generation+"."), nil
}

func (c *Conn) channel(found jetstream.Stream, prefix string) *Channel {
	limit := cmp.Or(max(int(found.CachedInfo().Config.MaxMsgSize), 0), partBytes+headroom)
	return &Channel{
		conn: c, stream: found, prefix: prefix,
		partSize: max(min(limit, int(c.nats.MaxPayload()), partBytes+headroom)-headroom, headroom),
	}
}

// CheckRoom says which of the account's or the stream's limits leaves no room for the stream, or for so many consumers.
func (c *Conn) CheckRoom(ctx context.Context, db Database, consumers int) error {
	found, name, err := c.Find(ctx, db)
	if err != nil {
		return err
	}
	account, err := c.js.AccountInfo(ctx)
	if err != nil {
		return fmt.Errorf("read the JetStream account's limits: %w", err)
	}
	tier, replicas := account.Tier, max(c.options.Replicas, 1)
	if own, tiered := account.Tiers[fmt.Sprintf("R%d", replicas)]; tiered {
		tier, replicas = own, 1
	}
	limits, size := tier.Limits, c.options.MaxBytes
	var problem string
	switch {
	case limits.MaxConsumers > 0 && limits.MaxConsumers < consumers:
		problem = fmt.Sprintf("the account's max_consumers is %d, and each of %d summaries needs one; raise it", limits.MaxConsumers, consumers)
	case found != nil:
		if most := found.CachedInfo().Config.MaxConsumers; most > 0 && most < consumers {
			problem = fmt.Sprintf("its max_consumers is %d, and each of %d summaries needs one; raise it", most, consumers)
		}
	case limits.MaxStreams > 0 && tier.Streams >= limits.MaxStreams:
		problem = fmt.Sprintf("the account has reached its max_streams of %d; raise it", limits.MaxStreams)
	case limits.StoreMaxStreamBytes > 0 && size > limits.StoreMaxStreamBytes:
		problem = fmt.Sprintf("the account's disk_max_stream_bytes is %d; set nats.max_bytes below it", limits.StoreMaxStreamBytes)
	case limits.MaxStore >= 0 && size*int64(replicas) > limits.MaxStore-int64(tier.ReservedStore):
		problem = fmt.Sprintf("the account's max_file leaves %d bytes; set nats.max_bytes below that", limits.MaxStore-int64(tier.ReservedStore))
	}
	if problem != "" {
		return fmt.Errorf("there is no room for the stream %s: %s", name, problem)
	}
	return nil
}

func checkStream(config jetstream.StreamConfig) error {
	subject := "summaryctl." + config.Name + ".>"
	var problem string
	switch {
	case !slices.Contains(config.Subjects, subject) && !slices.Contains(config.Subjects, "summaryctl.>"):
		problem = "lacks the subject " + subject
	case config.Retention != jetstream.LimitsPolicy:
		problem = "has " + config.Retention.String() + " retention and needs limits"
	case config.Sealed || config.DenyPurge:
		problem = "is sealed or denies purging, so it could never be emptied"
	case config.NoAck:
		problem = "does not acknowledge messages"
	case config.MaxMsgSize > 0 && config.MaxMsgSize < 16<<10:
		problem = "has a max_msg_size below 16 kB"
	default:
		return nil
	}
	return &Unusable{fmt.Sprintf("the stream %s %s; summaryctl never alters a stream, so change it to match summaryctl stream-config, or choose another with --nats-stream", config.Name, problem)}
}

func (ch *Channel) sourceSubject(id int32) string  { return fmt.Sprintf("%ssource.%d", ch.prefix, id) }
func (ch *Channel) summarySubject(id int32) string { return fmt.Sprintf("%ssummary.%d", ch.prefix, id) }

// Purge removes this database's messages up to a sequence number.
func (ch *Channel) Purge(ctx context.Context, upTo uint64) error {
	return ch.stream.Purge(ctx, jetstream.WithPurgeSubject(ch.prefix+">"), jetstream.WithPurgeSequence(upTo+1))
}

// Empty removes all of this database's messages. Consumers that needed some read the outbox instead.
func (ch *Channel) Empty(ctx context.Context) error {
	return ch.stream.Purge(ctx, jetstream.WithPurgeSubject(ch.prefix+">"))
}
