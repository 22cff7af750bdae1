package e2e

import (
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/summaryctl/summaryctl/internal/stream"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

const ledgerStream = "ledger"

// storedMessages is the stream of a ledger, as its administrator sees it.
type storedMessages struct {
	jetstream.Stream
	js jetstream.JetStream
	t  *testing.T
}

func openLedgerStream(t *testing.T, server *testenv.NATSServer) storedMessages {
	t.Helper()
	s := storedMessages{t: t}
	conn, err := nats.Connect(server.URL)
	s.check(err)
	t.Cleanup(conn.Close)
	s.js, err = jetstream.New(conn)
	s.check(err)
	testenv.Eventually(t, "the stream", func() bool {
		s.Stream, err = s.js.Stream(t.Context(), ledgerStream)
		return err == nil
	})
	return s
}

func (s storedMessages) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s storedMessages) state() jetstream.StreamState {
	info, err := s.Info(s.t.Context())
	s.check(err)
	return info.State
}

// batches returns the parts and the mark of each whole batch. It leaves out reminders, which would hide a fault.
func (s storedMessages) batches() (batches [][]*nats.Msg) {
	var open []*nats.Msg
	state := s.state()
	for sequence := max(state.FirstSeq, 1); sequence <= state.LastSeq; sequence++ {
		raw, err := s.GetMsg(s.t.Context(), sequence)
		s.check(err)
		decoded, err := stream.Decode(raw.Header.Get, raw.Data)
		s.check(err)
		message := &nats.Msg{Subject: raw.Subject, Header: raw.Header, Data: raw.Data}
		if decoded.Part != nil {
			open = append(open, message)
		} else if decoded.Mark.Batch != "" {
			batches, open = append(batches, append(open, message)), nil
		}
	}
	return batches
}

func (s storedMessages) untilBatches(count int) {
	s.t.Helper()
	testenv.Eventually(s.t, "a batch in the stream", func() bool { return len(s.batches()) >= count })
}

func TestMessagesLostRepeatedAndReordered(t *testing.T) {
	t.Parallel()
	type messages = []*nats.Msg
	// Each of the three batches is at least two parts and then a mark.
	for name, tamper := range map[string]func(a, b, c messages) messages{
		"a part is lost":          func(a, b, c messages) messages { return slices.Concat(a, b[1:], c) },
		"a last part is lost":     func(a, b, c messages) messages { return slices.Concat(a, b, c[:len(c)-2], c[len(c)-1:]) },
		"a mark is lost":          func(a, b, c messages) messages { return slices.Concat(a, b[:len(b)-1], c) },
		"a batch is lost":         func(a, _, c messages) messages { return slices.Concat(a, c) },
		"everything is repeated":  func(a, b, c messages) messages { return slices.Concat(a[:1], a, a, b, a, b[len(b)-1:], c, b, c) },
		"parts change places":     func(a, b, c messages) messages { return slices.Concat(a, b[1:2], b[:1], b[2:], c) },
		"batches change places":   func(a, b, c messages) messages { return slices.Concat(a, c, b) },
		"batches are interleaved": func(a, b, c messages) messages { return slices.Concat(a[:1], b[:1], a[1:], c, b[1:]) },
		"a part is damaged": func(a, b, c messages) messages {
			b[0].Data[len(b[0].Data)/2]++
			return slices.Concat(a, messages{{Subject: b[0].Subject, Data: []byte("not a message")}}, b, c)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l, server := newLedger(t), testenv.NATS(t)
			outside := []string{"--nats-url", server.URL, "--nats-stream", ledgerStream, "--only"}
			producer := l.startRun(append(outside, "producer")...)
			stored := openLedgerStream(t, server)
			for count := 1; count <= 3; count++ {
				l.openAccounts(12000)
				stored.untilBatches(count)
			}
			stored.check(producer.Stop())
			sent := stored.batches()
			if len(sent) != 3 || len(sent[1]) < 3 {
				t.Fatalf("got %d batches, the second of %d messages", len(sent), len(sent[1]))
			}
			stored.check(stored.Purge(t.Context()))
			for _, message := range tamper(sent[0], sent[1], sent[2]) {
				_, err := stored.js.PublishMsg(t.Context(), message)
				stored.check(err)
			}
			l.startRun(append(outside, "consumer")...)
			l.settle()
			l.expectNoRebuild()
		})
	}
}

func TestLossOfTheLastBatchIsNoticedWithNoFurtherWrite(t *testing.T) {
	t.Parallel()
	l, server := newLedger(t), testenv.NATS(t)
	l.startRun("--nats-url", server.URL, "--nats-stream", ledgerStream, "--only", "producer")
	stored := openLedgerStream(t, server)
	l.openAccounts(5)
	stored.untilBatches(1)
	stored.check(stored.Purge(t.Context()))
	l.startRun("--nats-url", server.URL, "--nats-stream", ledgerStream, "--only", "consumer")
	l.settle()
	l.expectNoRebuild()
}

func TestStreamIsDeletedUnderLoad(t *testing.T) {
	t.Parallel()
	l, server := newLedger(t), testenv.NATS(t)
	l.startRun("--nats-url", server.URL, "--nats-stream", ledgerStream)
	load := l.startTransfers()
	for range 2 {
		load.flow()
		stored := openLedgerStream(t, server)
		stored.check(stored.js.DeleteStream(t.Context(), ledgerStream))
	}
	load.finish()
	l.expectNoRebuild()
}

func TestBatchDoesNotFitInTheStream(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"embedded", "outside"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			l, args := newLedger(t), []string{"--nats-max-bytes", "200kB"}
			if where == "outside" {
				args = append(args, "--nats-url", testenv.NATS(t).URL)
			}
			run := l.startRun(args...)
			load := l.startTransfers()
			load.flow()
			l.openAccounts(15000)
			l.untilLogged(run, "the stream is full")
			load.finish()
			l.expectNoRebuild()
		})
	}
}
