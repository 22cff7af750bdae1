package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrFull says that the stream refused a message for lack of room.
var ErrFull = errors.New("the stream is full")

// inFlight bounds the messages that await their acknowledgement.
const inFlight = 64

// Publisher sends messages in order. Its first error sticks until Flush returns it.
type Publisher struct {
	channel *Channel
	waiting []jetstream.PubAckFuture
	err     error
	// Last is the sequence number of the last message that was stored.
	Last uint64
}

// Publisher returns a new publisher.
func (ch *Channel) Publisher() *Publisher { return &Publisher{channel: ch} }

func (p *Publisher) send(ctx context.Context, subject string, header nats.Header, data []byte) {
	header.Set(headerVersion, strconv.Itoa(Version))
	p.publish(ctx, subject, header, data)
}

func (p *Publisher) publish(ctx context.Context, subject string, header nats.Header, data []byte) {
	p.settle(ctx, inFlight)
	if p.err != nil {
		return
	}
	// A retry could arrive after later messages. Consumers recover a lost one from the outbox.
	future, err := p.channel.conn.js.PublishMsgAsync(&nats.Msg{Subject: subject, Header: header, Data: data}, jetstream.WithRetryAttempts(0))
	if p.err = err; err == nil {
		p.waiting = append(p.waiting, future)
	}
}

func (p *Publisher) settle(ctx context.Context, leave int) {
	for ; len(p.waiting) > leave && p.err == nil; p.waiting = p.waiting[1:] {
		select {
		case ack := <-p.waiting[0].Ok():
			p.Last = ack.Sequence
		case p.err = <-p.waiting[0].Err():
		case <-ctx.Done():
			p.err = context.Cause(ctx)
		}
		p.waiting[0] = nil
	}
}

// Flush waits until all that was sent is stored.
func (p *Publisher) Flush(ctx context.Context) error {
	p.settle(ctx, 0)
	err := p.err
	p.waiting, p.err = nil, nil
	const storeFailed, outOfResources, accountFull = 10077, 10023, 10002
	if refusal := (*jetstream.APIError)(nil); errors.As(err, &refusal) &&
		(refusal.ErrorCode == storeFailed || refusal.ErrorCode == outOfResources || refusal.ErrorCode == accountFull) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

// Mark sends a mark to a summary.
func (p *Publisher) Mark(ctx context.Context, summary int32, mark Mark) {
	data, err := json.Marshal(mark)
	if err != nil {
		p.err = err
	}
	p.send(ctx, p.channel.summarySubject(summary), nats.Header{}, data)
}

// PartWriter cuts one source's changes into parts.
type PartWriter struct {
	ctx       context.Context
	publisher *Publisher
	batch     string
	contents  Contents
	buffer    []byte
	room      int64 // negative once the changes have proved too large to send
}

// BatchRoom returns the most bytes that one source's changes should take of the stream.
func (ch *Channel) BatchRoom() int64 {
	if size := ch.stream.CachedInfo().Config.MaxBytes; size > 0 {
		return size / 4
	}
	return math.MaxInt64
}

// Parts returns a writer for the changes of one source in a batch. It sends at most limit bytes.
func (p *Publisher) Parts(ctx context.Context, batch string, source int32, columns []int16, limit int64) *PartWriter {
	return &PartWriter{ctx: ctx, publisher: p, batch: batch, contents: Contents{Source: source, Columns: columns}, room: limit}
}

// Write never fails, since that would end the session that is copying; Flush reports what went wrong.
func (w *PartWriter) Write(data []byte) (int, error) {
	size := w.publisher.channel.partSize
	w.room -= int64(len(data))
	for rest := data; len(rest) > 0 && w.room >= 0 && w.publisher.err == nil; {
		n := min(len(rest), size-len(w.buffer))
		if w.buffer, rest = append(w.buffer, rest[:n]...), rest[n:]; len(w.buffer) == size {
			w.sendPart()
			w.buffer = make([]byte, 0, size)
		}
	}
	return len(data), nil
}

func (w *PartWriter) sendPart() {
	header := nats.Header{headerBatch: {w.batch}, headerSource: {strconv.Itoa(int(w.contents.Source))}, headerPart: {strconv.Itoa(w.contents.Parts)}}
	w.contents.Parts++
	w.contents.CRC = crc32.Update(w.contents.CRC, crc32.IEEETable, w.buffer)
	w.publisher.send(w.ctx, w.publisher.channel.sourceSubject(w.contents.Source), header, w.buffer)
}

// Finish sends the last part and describes them all, unless the changes went past the limit.
func (w *PartWriter) Finish() (contents Contents, whole bool) {
	if len(w.buffer) > 0 && w.room >= 0 {
		w.sendPart()
	}
	return w.contents, w.room >= 0
}
