package stream

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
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
	var silent silences
	running, err := consumer.Consume(func(raw jetstream.Msg) {
		silent.broken()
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
	}, jetstream.PullMaxBytes(4*(partBytes+headroom)), jetstream.PullExpiry(30*time.Second), jetstream.PullHeartbeat(heartbeat),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
			if !silent.passing(err) {
				fail(err)
			}
		}))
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

// heartbeat is how often an idle consumer's server shows that it is there. Two without one are a silence.
const heartbeat = time.Second

// silences tells a consumer that is lost from one that only stalled. The library now and then skips a pull
// under load, and sends it after a silence; starting afresh then would fetch a large batch again.
type silences struct{ last atomic.Pointer[time.Time] }

func (s *silences) broken() { s.last.Store(nil) }

// passing reports whether err is a silence that does not follow straight on another.
func (s *silences) passing(err error) bool {
	if !errors.Is(err, jetstream.ErrNoHeartbeat) {
		return false
	}
	before := s.last.Swap(new(time.Now()))
	return before == nil || time.Since(*before) > 4*heartbeat
}
