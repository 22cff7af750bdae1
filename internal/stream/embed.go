package stream

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// embed starts a server in a folder of the data directory. Its store starts empty: PostgreSQL has all that it held, and
// a store that was damaged can then do no harm.
func embed(o Options, folder string, own *server.Options) (*server.Server, error) {
	store := filepath.Join(o.DataDir, folder)
	if err := errors.Join(os.RemoveAll(store), os.MkdirAll(store, 0o700)); err != nil {
		return nil, fmt.Errorf("prepare the data directory: %w", err)
	}
	own.JetStream, own.StoreDir, own.JetStreamMaxStore, own.JetStreamMaxMemory = true, store, 2*o.MaxBytes, 64<<20
	own.NoSigs, own.NoLog = true, true
	s, err := server.NewServer(own)
	if err != nil {
		return nil, fmt.Errorf("start the embedded JetStream: %w", err)
	}
	s.Start()
	if !s.ReadyForConnections(30 * time.Second) {
		s.Shutdown()
		return nil, errors.New("the embedded JetStream did not start; check that --data-dir is writable and has room")
	}
	return s, nil
}

// CheckFeedPort says why the port for feeds cannot be opened, if one is asked for.
func (o Options) CheckFeedPort() error {
	switch {
	case o.FeedListen == "":
	case o.URL != "":
		return errors.New("feed.nats_listen opens a port of the embedded JetStream, and nats.url names another server; leave out one of them")
	case o.FeedToken == "":
		return errors.New("feed.nats_listen needs the setting feed.nats_token (SUMMARYCTL_FEED_NATS_TOKEN), which clients have to give")
	}
	return nil
}

// embedFeeds starts a second server, which has the feeds alone. So nothing that its clients do can reach a source's changes.
func embedFeeds(o Options, stream string, log *slog.Logger) (*Conn, error) {
	// The server would report a port that is taken only by not starting.
	probe, err := net.Listen("tcp", o.FeedListen)
	if err == nil {
		err = probe.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("%w; give feed.nats_listen a free port", err)
	}
	host, port, _ := net.SplitHostPort(o.FeedListen) // it has just been listened on
	auth := feedAuth{own: rand.Text(), readers: o.FeedToken, stream: stream}
	own := &server.Options{Host: host, CustomClientAuthentication: auth, MaxPending: 8 << 20}
	if own.Port, _ = strconv.Atoi(port); own.Port == 0 {
		own.Port = server.RANDOM_PORT
	}
	c := &Conn{options: o, log: log}
	if c.embedded, err = embed(o, "summaryctl-feeds", own); err != nil {
		return nil, err
	}
	log.Info("serving feeds over NATS", "url", c.embedded.ClientURL(), "stream", stream)
	if err := c.connect("", nats.InProcessServer(c.embedded), nats.Token(auth.own)); err != nil {
		return nil, err
	}
	return c, nil
}

// feedAuth lets this process do anything, and a client that has the readers' token only consume.
type feedAuth struct{ own, readers, stream string }

func (a feedAuth) Check(c server.ClientAuthentication) bool {
	given := []byte(c.GetOpts().Token)
	if subtle.ConstantTimeCompare(given, []byte(a.own)) == 1 {
		return true
	}
	if a.readers == "" || subtle.ConstantTimeCompare(given, []byte(a.readers)) != 1 {
		return false
	}
	c.RegisterUser(&server.User{Permissions: &server.Permissions{
		Publish: &server.SubjectPermission{Allow: []string{
			"$JS.API.INFO", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.LIST", "$JS.API.STREAM.INFO.*", "$JS.API.STREAM.MSG.GET.*",
			"$JS.API.CONSUMER.>", "$JS.ACK.>", "$JS.FC.>",
		}},
		Subscribe: &server.SubjectPermission{Allow: []string{"_INBOX.>", a.stream + ".>"}},
	}})
	return true
}
