package stream

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Options says which JetStream to use.
type Options struct {
	// URL lists outside servers, separated by commas. If it is empty, a server is embedded under DataDir.
	URL     string
	DataDir string
	// Name is the stream's name. Empty selects the database's own, unless only SharedName exists.
	Name                  string
	Credentials, Token    string
	CAFile, Cert, KeyFile string
	Replicas              int
	MaxBytes              int64
	// FeedListen, if set, is where an embedded server lets clients that have FeedToken read feeds.
	FeedListen, FeedToken string
	FeedMaxAge            time.Duration
}

// Conn is a connection to JetStream, and the server behind it if that is embedded.
type Conn struct {
	options  Options
	nats     *nats.Conn
	js       jetstream.JetStream
	embedded *server.Server
	log      *slog.Logger
}

// Unusable is a problem with a server or a stream that retrying cannot fix.
type Unusable struct{ Reason string }

func (e *Unusable) Error() string { return e.Reason }

// Failure is an error of JetStream, as opposed to one of PostgreSQL.
type Failure struct{ Err error }

func (e *Failure) Error() string { return e.Err.Error() }
func (e *Failure) Unwrap() error { return e.Err }

// ErrAway says that there is no connection to NATS at the moment.
var ErrAway = errors.New("NATS cannot be reached")

// Open connects. It does not wait for an outside server, and reconnects for ever.
func Open(o Options, log *slog.Logger) (c *Conn, err error) {
	c = &Conn{options: o, log: log}
	var options []nats.Option
	if o.URL == "" {
		if c.embedded, err = embed(o, "summaryctl-stream", &server.Options{DontListen: true}); err != nil {
			return nil, &Failure{err}
		}
		options = append(options, nats.InProcessServer(c.embedded))
	} else if options, err = o.outside(options); err != nil {
		return nil, err
	}
	if err := c.connect(o.URL, options...); err != nil {
		return nil, err
	}
	return c, nil
}

// connect closes c if it fails.
func (c *Conn) connect(url string, options ...nats.Option) (err error) {
	options = append(options,
		nats.Name("summaryctl"), nats.MaxReconnects(-1), nats.RetryOnFailedConnect(true), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250*time.Millisecond), nats.ReconnectBufSize(-1), nats.PingInterval(5*time.Second),
		nats.CustomInboxPrefix("_INBOX_summaryctl"), nats.NoCallbacksAfterClientClose(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.log.Warn("NATS reports an error", "error", err) }))
	if c.nats, err = nats.Connect(url, options...); err != nil {
		c.Close()
		return &Unusable{fmt.Sprintf("cannot set up the connection to NATS: %v; check --nats-url and the files that the nats settings name", err)}
	}
	if c.js, err = jetstream.New(c.nats, jetstream.WithPublishAsyncTimeout(ackWithin), jetstream.WithDefaultTimeout(ackWithin)); err != nil {
		c.Close()
	}
	return err
}

func (o Options) outside(options []nats.Option) ([]nats.Option, error) {
	for address := range strings.SplitSeq(o.URL, ",") {
		if !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		// The parser's message would quote any password.
		if _, err := url.Parse(strings.TrimSpace(address)); err != nil {
			return nil, &Unusable{"the NATS URL is not valid; write it as nats://user:password@host:4222, with special characters percent-encoded"}
		}
	}
	if o.Credentials != "" {
		options = append(options, nats.UserCredentials(o.Credentials))
	}
	if o.Token != "" {
		options = append(options, nats.Token(o.Token))
	}
	if o.CAFile != "" {
		options = append(options, nats.RootCAs(o.CAFile))
	}
	if o.Cert != "" || o.KeyFile != "" {
		options = append(options, nats.ClientCert(o.Cert, o.KeyFile))
	}
	return options, nil
}

// Embedded reports whether the server runs in this process.
func (c *Conn) Embedded() bool { return c.embedded != nil }

// Check returns nil if there is a connection to a server that is new enough.
func (c *Conn) Check() error {
	if !c.nats.IsConnected() {
		if err := c.nats.LastError(); err != nil {
			return fmt.Errorf("%w: %w", ErrAway, err)
		}
		return ErrAway
	}
	return checkVersion(c.nats.ConnectedServerVersion())
}

func checkVersion(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && (major < 2 || major == 2 && minor < 10) {
		return &Unusable{"nats-server " + version + " is too old: consumers with several subjects need 2.10; upgrade it"}
	}
	return nil
}

// Close disconnects, and stops an embedded server.
func (c *Conn) Close() {
	if c.js != nil {
		c.js.CleanupPublisher()
	}
	if c.nats != nil {
		c.nats.Close()
	}
	if c.embedded != nil {
		c.embedded.Shutdown()
		c.embedded.WaitForShutdown()
	}
}
