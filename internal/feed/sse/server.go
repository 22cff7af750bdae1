// Package sse serves feeds to browsers as Server-Sent Events, to those who have a token.
package sse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/rs/cors"
	"golang.org/x/sync/semaphore"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/feed"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Options is documented in summaries.FeedOptions.
type Options struct {
	Listen, Secret string
	Origins        []string
	MaxSubscribers int
}

const (
	defaultMaxSubscribers = 2000
	// The connections to each database for subscribers' first rows and catching up, and for the hub.
	subscriberConnections, hubConnections = 3, 2
)

// Server serves the feeds of one database. It needs no lease, so a standby process serves them too.
type Server struct {
	Options
	log      *slog.Logger
	listener net.Listener
	pools    feed.Pools
	hub      feed.Hub
	room     *semaphore.Weighted
}

// Listen binds the port, so that a bad address is reported before any work starts. Serve releases it.
func Listen(o Options, c *client.Client, signals *feed.Signals) (*Server, error) {
	if err := CheckSecret(o.Secret); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; give feed.listen a free port, or an address of this machine and a port", err)
	}
	o.MaxSubscribers = cmp.Or(o.MaxSubscribers, defaultMaxSubscribers)
	return &Server{
		Options: o, log: c.Log, listener: listener, pools: feed.NewPools(c, subscriberConnections),
		hub: feed.Hub{Pools: feed.NewPools(c, hubConnections), Signals: signals}, room: semaphore.NewWeighted(int64(o.MaxSubscribers)),
	}, nil
}

// CloseConnections closes those to the databases. They are opened again as they are needed.
func (s *Server) CloseConnections() {
	s.pools.Close()
	s.hub.Pools.Close()
}

// Serve answers requests until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /feeds/{name}", s.serveFeed)
	var handler http.Handler = mux
	if len(s.Origins) > 0 { // to the library, an empty list means any origin
		handler = cors.New(cors.Options{AllowedOrigins: s.Origins, AllowedHeaders: []string{"Authorization", "Last-Event-ID", "Cache-Control"}}).Handler(mux)
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 32 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	s.log.Info("serving feeds", "url", "http://"+s.listener.Addr().String()+"/feeds/")
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s.listener) }()
	defer s.CloseConnections()
	for {
		select {
		case err := <-failed:
			return fmt.Errorf("serve %s: %w", s.listener.Addr(), err)
		case <-ctx.Done():
			return server.Close()
		case <-time.After(10 * time.Second):
			s.pools.Expire()
			s.hub.Pools.Expire()
		}
	}
}

func (s *Server) serveFeed(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	out := &events{w: w, control: http.NewResponseController(w)}
	err := s.follow(r, out)
	refused, isRefusal := errors.AsType[*refusal](err)
	_, turnedDown := errors.AsType[*client.Error](err)
	switch {
	case isRefusal:
	case out.failed || database.IsTransient(err):
		// An EventSource gives up for good at any status but 200.
		out.end("the feed is not available at the moment")
		return
	case turnedDown:
		refused = &refusal{http.StatusForbidden, err.Error()}
	case store.Raised(err) != nil, errors.Is(err, store.ErrNotInstalled), database.InClass(err, pgerrcode.IsDataException):
		refused = &refusal{http.StatusNotFound, database.Explain(err)}
	default:
		s.log.Warn("a feed could not be served", "summary", r.PathValue("name"), "error", database.Explain(err))
		refused = &refusal{http.StatusInternalServerError, "the feed could not be read; the log of summaryctl run says why"}
	}
	if out.started {
		out.end(refused.text)
		return
	}
	switch refused.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "5")
	}
	http.Error(w, refused.text, refused.status)
}

// follow sends events until something ends them.
func (s *Server) follow(r *http.Request, out *events) error {
	token := r.URL.Query().Get("token")
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(bearer)
	}
	grant, err := readGrant(token, s.Secret, r.PathValue("name"))
	if err != nil {
		return err
	}
	from, err := feed.ParseCursor(cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("from")))
	if err != nil {
		return &refusal{http.StatusBadRequest, err.Error()}
	}
	if !s.room.TryAcquire(1) {
		return &refusal{http.StatusServiceUnavailable, fmt.Sprintf("there are %d subscribers already; try again later, or raise feed.max_subscribers", s.MaxSubscribers)}
	}
	defer s.room.Release(1)

	out.expires = grant.Expires
	ctx, cancel := context.WithDeadline(r.Context(), grant.Expires)
	defer cancel()
	subscription := &feed.Subscription{Key: grant.Key, At: from, Send: out.send, Admit: func(p feed.Page) error { return grant.Check(p.KeyPlace > 0, p.HasPolicies) }}
	var page feed.Page
	if subscription.Feed, page, err = s.pools.Open(ctx, grant.Summary, false); err == nil {
		err = subscription.Admit(page)
	}
	if err == nil {
		err = s.hub.Follow(ctx, subscription, out.flush)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errExpired
	}
	return err
}
