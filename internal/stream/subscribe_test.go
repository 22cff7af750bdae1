package stream

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
)

func TestOnlyASecondSilenceInARowEndsASubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s silences
		expect := func(what string, after time.Duration, err error, passing bool) {
			t.Helper()
			time.Sleep(after)
			if s.isolated(err) != passing {
				t.Errorf("%s: want passing to be %t", what, passing)
			}
		}
		expect("another error", 0, jetstream.ErrConsumerDeleted, false)
		expect("the first silence", 0, jetstream.ErrNoHeartbeat, true)
		s.broken()
		expect("one after a message", 2*heartbeat, jetstream.ErrNoHeartbeat, true)
		expect("one long after", time.Minute, jetstream.ErrNoHeartbeat, true)
		expect("one straight after", 2*heartbeat, jetstream.ErrNoHeartbeat, false)
	})
}

func TestAStalledReceiverPullsAgain(t *testing.T) {
	t.Run("behind the publisher", func(t *testing.T) { receiveWithSkippedPulls(t, 20) })
	t.Run("level with the publisher", func(t *testing.T) { receiveWithSkippedPulls(t, 1, 1) })
}

// receiveWithSkippedPulls publishes batches of so many parts, each once the one before has come whole.
func receiveWithSkippedPulls(t *testing.T, batches ...int) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	conn, err := Open(Options{DataDir: t.TempDir(), MaxBytes: 16 << 20}, slog.New(slog.DiscardHandler))
	must(err)
	defer conn.Close()
	channel, err := conn.Channel(t.Context(), Database{OwnStream: "own", Generation: "one"})
	must(err)
	consumer, err := channel.stream.CreateConsumer(t.Context(), consumerConfig([]string{channel.sourceSubject(1)}))
	must(err)
	r := newReceiver(conn, consumer)
	defer close(r.closed)
	publisher := channel.Publisher()
	var running jetstream.ConsumeContext
	for _, parts := range batches {
		if running != nil {
			time.Sleep(stalledAfter / 5) // for the server to learn that the pull has ended
		}
		_, err = publisher.Parts(t.Context(), uuid.NewString(), 1, nil, 1<<30).Write(make([]byte, parts*channel.partSize))
		must(err)
		must(publisher.Flush(t.Context()))
		if running == nil {
			running, err = r.consume()
			must(err)
			go r.keepPulling(running)
		}
		for whole := false; !whole; {
			select {
			case message := <-r.messages:
				running.Stop() // as if the library had skipped its next pull
				whole = message.Part.Index == parts-1
			case <-time.After(embeddedHeartbeat):
				t.Fatal("the last part never came")
			}
		}
	}
}
