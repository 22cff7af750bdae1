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
	config := consumerConfig(subjects)
	if limit := ch.stream.CachedInfo().Config.ConsumerLimits.InactiveThreshold; limit > 0 {
		config.InactiveThreshold = min(config.InactiveThreshold, limit)
	}
	consumer, err := ch.stream.CreateConsumer(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("create a JetStream consumer: %w", err)
	}
	r := newReceiver(ch.conn, consumer)
	running, err := r.consume()
	if err != nil {
		return nil, err
	}
	go r.keepPulling(running)
	return &Subscription{Messages: r.messages, Failed: r.failed, Close: func() {
		close(r.closed)
		brief, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
		defer cancel()
		_ = ch.stream.DeleteConsumer(brief, consumer.CachedInfo().Name) // one that stays expires by itself
	}}, nil
}

const (
	// heartbeat is the interval of a consumer's idle heartbeats. Two missed ones count as a silence.
	heartbeat = time.Second
	// An embedded server cannot go away, and a hundred consumers' heartbeats would be most of an idle process's CPU.
	embeddedHeartbeat = 30 * time.Second
	stalledAfter      = time.Second
)

// receiver forwards a consumer's messages. The NATS client sometimes skips a pull under load. With an external server,
// missed heartbeats make it pull again; with an embedded one, the stalled timer does.
type receiver struct {
	conn     *Conn
	consumer jetstream.Consumer
	messages chan Message
	failed   chan error
	closed   chan struct{}
	stalled  *time.Timer // runs from each message to the next
	silent   silences
}

func newReceiver(conn *Conn, consumer jetstream.Consumer) *receiver {
	r := &receiver{
		conn: conn, consumer: consumer, messages: make(chan Message), failed: make(chan error, 1), closed: make(chan struct{}),
		stalled: time.NewTimer(stalledAfter),
	}
	r.stalled.Stop()
	return r
}

func (r *receiver) consume() (jetstream.ConsumeContext, error) {
	beat := heartbeat
	if r.conn.Embedded() {
		beat = embeddedHeartbeat
	}
	const pullBytes = 4 * (partBytes + headroom)
	var pull jetstream.PullConsumeOpt = jetstream.PullMaxBytes(pullBytes)
	// The server writes its operator's max_request_batch into each consumer, and refuses a pull that asks for more.
	if most := r.consumer.CachedInfo().Config.MaxRequestBatch; most > 0 {
		pull = jetstream.PullMaxMessagesWithBytesLimit(min(most, 64), pullBytes)
	}
	running, err := r.consumer.Consume(r.receive,
		pull, jetstream.PullExpiry(max(30*time.Second, 3*beat)), jetstream.PullHeartbeat(beat),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
			if !r.silent.isolated(err) {
				r.fail(err)
			}
		}))
	if err != nil {
		return nil, fmt.Errorf("consume from JetStream: %w", err)
	}
	return running, nil
}

func (r *receiver) keepPulling(running jetstream.ConsumeContext) {
	for {
		select {
		case <-r.closed:
			running.Stop()
			return
		case <-r.stalled.C:
		}
		if r.isPulling() {
			continue
		}
		// Stop would discard what has been delivered and not yet handed on.
		running.Drain()
		select {
		case <-running.Closed():
		case <-r.closed:
			return
		}
		var err error
		if running, err = r.consume(); err != nil {
			r.fail(err)
			return
		}
	}
}

// isPulling reports whether the server has sent all that it has, and holds a pull for what comes next.
func (r *receiver) isPulling() bool {
	brief, cancel := context.WithTimeout(context.Background(), stalledAfter)
	defer cancel()
	info, err := r.consumer.Info(brief)
	return err == nil && info.NumPending == 0 && info.NumWaiting > 0
}

func (r *receiver) fail(err error) {
	select {
	case r.failed <- err:
	default:
	}
}

func (r *receiver) receive(raw jetstream.Msg) {
	if r.conn.Embedded() {
		r.stalled.Stop()
		defer r.stalled.Reset(stalledAfter)
	}
	r.silent.broken()
	message, err := Decode(raw.Headers().Get, raw.Data())
	if err != nil {
		// Skipping it leaves a gap like any lost message, and the outbox fills it.
		if !errors.Is(err, errOutdated) {
			r.conn.log.Warn("skipped a message that cannot be read", "error", err)
		}
		return
	}
	if metadata, err := raw.Metadata(); err == nil {
		message.More = metadata.NumPending > 0
	}
	message.Ack = raw.Ack
	select {
	case r.messages <- message:
	case <-r.closed:
	}
}

// silences distinguishes a lost consumer from one that only stalled. Recreating a stalled one would fetch a large batch
// again.
type silences struct{ last atomic.Pointer[time.Time] }

func (s *silences) broken() { s.last.Store(nil) }

// isolated reports whether err is a silence that does not follow straight on another.
func (s *silences) isolated(err error) bool {
	if !errors.Is(err, jetstream.ErrNoHeartbeat) {
		return false
	}
	before := s.last.Swap(new(time.Now()))
	return before == nil || time.Since(*before) > 4*heartbeat
}
