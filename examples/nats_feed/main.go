// This program follows a summary's feed through NATS, and prints its events, each exactly once. It drops repeats, notices
// gaps, and outlasts restarts of the server and of summaryctl run. docs/feeds.md describes the messages.
//
//	go run ./examples/nats_feed nats://TOKEN@localhost:4222 summaryctl_feeds.shop.public.bills [KEY]
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

type follower struct {
	stream   string
	subjects []string

	cursor string // of the last commit that was printed
	// The rest is about the stream that was made at the time created.
	created  time.Time
	sequence uint64 // of the last whole commit that was read
	rowsAt   uint64 // the sequence of the last present rows
	inStep   bool   // it has found its cursor, so each commit has to follow that
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: nats_feed URL STREAM.DATABASE.SCHEMA.TABLE [KEY]")
	}
	conn, err := nats.Connect(os.Args[1], nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond))
	if err != nil {
		log.Fatal(err)
	}
	prefix := os.Args[2]
	f := follower{stream: strings.Split(prefix, ".")[0], subjects: []string{prefix + ".all"}}
	if len(os.Args) > 3 {
		f.subjects = []string{prefix + ".key." + os.Args[3], prefix + ".empty"}
	}
	for {
		log.Print(f.follow(context.Background(), conn))
		time.Sleep(500 * time.Millisecond)
	}
}

// follow reads until anything goes wrong.
func (f *follower) follow(ctx context.Context, conn *nats.Conn) error {
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	stream, err := js.Stream(ctx, f.stream)
	if err != nil {
		return err
	}
	if info := stream.CachedInfo(); !info.Created.Equal(f.created) || info.State.LastSeq < f.sequence {
		f.created, f.sequence, f.rowsAt, f.inStep = info.Created, 0, 0, false
	}
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubjects: f.subjects, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: f.sequence + 1,
		AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: 10 * time.Second, MemoryStorage: true, Replicas: 1,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullExpiry(2*time.Second), jetstream.PullHeartbeat(time.Second), jetstream.PullMaxMessages(100))
	if err != nil {
		return err
	}
	defer messages.Stop()

	var c commit
	for delivered := uint64(1); ; delivered++ {
		message, err := messages.Next()
		if err != nil {
			return err
		}
		meta, err := message.Metadata()
		if err != nil || meta.Sequence.Consumer != delivered {
			return errors.Join(err, errors.New("a message was lost on its way"))
		}
		if c.add(message) {
			if err := f.take(ctx, stream, c, meta.Sequence.Stream); err != nil {
				return err
			}
		}
	}
}

// commit is the events that lead from one cursor to another. With no previous one, they are the present rows.
type commit struct {
	previous, cursor string
	events           []byte
	since            uint64 // set on the subject empty
}

// add reports whether a message completes the commit. In all but its last message, the cursor has a +.
func (c *commit) add(message jetstream.Msg) bool {
	header := message.Headers()
	if previous := header.Get("Summaryctl-Previous"); previous != c.cursor || !strings.Contains(previous, "+") {
		*c = commit{previous: previous}
	}
	c.cursor, c.events = header.Get("Summaryctl-Cursor"), append(c.events, message.Data()...)
	c.since, _ = strconv.ParseUint(header.Get("Summaryctl-Since"), 10, 64)
	return !strings.Contains(c.cursor, "+")
}

func (f *follower) take(ctx context.Context, stream jetstream.Stream, c commit, sequence uint64) error {
	if c.since != 0 {
		// The key has no rows if none came since then, and none can have been discarded.
		info, err := stream.Info(ctx)
		if err != nil || f.rowsAt >= c.since || info.State.FirstSeq > c.since {
			return err
		}
	}
	switch {
	case c.cursor == f.cursor: // a repeat
		f.inStep = true
	case c.previous == "" || c.previous == f.cursor:
		fmt.Printf("%s", c.events)
		f.cursor, f.inStep = c.cursor, true
	case f.inStep:
		f.sequence, f.rowsAt, f.inStep = 0, 0, false
		return errors.New("there is a gap, so the stream is read from its start")
	}
	if f.sequence = sequence; c.previous == "" {
		f.rowsAt = sequence
	}
	return nil
}
