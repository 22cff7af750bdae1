package stream

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Subscription delivers the parts of a summary's sources, and its marks.
type Subscription struct {
	Messages <-chan Message
	// Failed delivers the error after which the subscription has to be made anew.
	Failed <-chan error
	// Close ends the subscription and deletes its consumer.
	Close func()
}

// Subscribe makes a consumer that starts at the oldest message still in the stream.
func (ch *Channel) Subscribe(ctx context.Context, summary int32, sources []int32) (*Subscription, error) {
	subjects := []string{ch.summarySubject(summary)}
	for _, source := range sources {
		subjects = append(subjects, ch.sourceSubject(source))
	}
	consumer, err := ch.stream.CreateConsumer(ctx, consumerConfig(subjects))
	if err != nil {
		return nil, fmt.Errorf("create a JetStream consumer: %w", err)
	}
	messages, failed, closed := make(chan Message), make(chan error, 1), make(chan struct{})
	fail := func(err error) {
		select {
		case failed <- err:
		default:
		}
	}
	running, err := consumer.Consume(func(raw jetstream.Msg) {
		message, err := Decode(raw.Headers().Get, raw.Data())
		if err != nil {
			// Skipping it leaves a gap like any lost message, and the outbox fills it.
			ch.conn.log.Warn("skipped a message that cannot be read", "error", err)
			return
		}
		if metadata, err := raw.Metadata(); err == nil {
			message.More = metadata.NumPending > 0
		}
		message.Ack = raw.Ack
		select {
		case messages <- message:
		case <-closed:
		}
	}, jetstream.PullMaxBytes(4*(partBytes+headroom)), jetstream.PullExpiry(30*time.Second), jetstream.PullHeartbeat(ch.conn.heartbeat()),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) { fail(err) }))
	if err != nil {
		return nil, fmt.Errorf("consume from JetStream: %w", err)
	}
	return &Subscription{Messages: messages, Failed: failed, Close: func() {
		close(closed)
		running.Stop()
		brief, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
		defer cancel()
		_ = ch.stream.DeleteConsumer(brief, consumer.CachedInfo().Name) // one that stays expires by itself
	}}, nil
}

// heartbeat is how soon the loss of a consumer's server is noticed. An embedded one cannot be lost.
func (c *Conn) heartbeat() time.Duration {
	if c.Embedded() {
		return 15 * time.Second
	}
	return 2 * time.Second
}
