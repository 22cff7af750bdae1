package natsd

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Cluster is one server or several, which ask for no credentials.
type Cluster []*Server

// Start starts every server.
func (c Cluster) Start() error {
	for _, s := range c {
		if err := s.Start(); err != nil {
			return err
		}
	}
	return nil
}

// Kill ends every server.
func (c Cluster) Kill() {
	for _, s := range c {
		s.Kill()
	}
}

// Leader returns the server that leads the stream, once the others have caught up with it.
func (c Cluster) Leader(ctx context.Context, name string) (leader *Server, err error) {
	err = c.withStream(ctx, name, func(_ context.Context, _ jetstream.JetStream, stream jetstream.Stream) error {
		group := stream.CachedInfo().Cluster
		at := slices.IndexFunc(c, func(s *Server) bool { return group != nil && s.Name == group.Leader })
		if at < 0 || slices.ContainsFunc(group.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current }) {
			return errors.New("the stream has no leader, or a replica that is behind")
		}
		leader = c[at]
		return nil
	})
	return leader, err
}

// PurgeStream removes a stream's messages.
func (c Cluster) PurgeStream(ctx context.Context, name string) error {
	return c.withStream(ctx, name, func(ctx context.Context, _ jetstream.JetStream, stream jetstream.Stream) error {
		return stream.Purge(ctx)
	})
}

// DeleteStream removes a stream with its consumers.
func (c Cluster) DeleteStream(ctx context.Context, name string) error {
	return c.withStream(ctx, name, func(ctx context.Context, js jetstream.JetStream, stream jetstream.Stream) error {
		return js.DeleteStream(ctx, name)
	})
}

// DeleteConsumers removes a stream's consumers.
func (c Cluster) DeleteConsumers(ctx context.Context, name string) error {
	return c.withStream(ctx, name, func(ctx context.Context, _ jetstream.JetStream, stream jetstream.Stream) error {
		names := stream.ConsumerNames(ctx)
		for name := range names.Name() {
			if err := stream.DeleteConsumer(ctx, name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
				return err
			}
		}
		return names.Err()
	})
}

// withStream tries for a minute, since a cluster answers nothing during an election.
func (c Cluster) withStream(ctx context.Context, name string, work func(context.Context, jetstream.JetStream, jetstream.Stream) error) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := c.tryStream(ctx, name, work); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (c Cluster) tryStream(ctx context.Context, name string, work func(context.Context, jetstream.JetStream, jetstream.Stream) error) error {
	var urls []string
	for _, s := range c {
		urls = append(urls, s.URL())
	}
	conn, err := nats.Connect(strings.Join(urls, ","))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return err
	}
	return work(ctx, js, stream)
}
