// Package web serves metrics, health checks and a read-only status page. Nothing that it serves holds row data.
package web

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/summaryctl/summaryctl/summaries"
)

//go:embed assets
var assets embed.FS

// readWithin bounds a reading of the status. It is below the 10 s that Prometheus allows a scrape by default.
const readWithin = 8 * time.Second

// Server is the HTTP side of one summaryctl run.
type Server struct {
	client   *summaries.Client
	log      *slog.Logger
	listener net.Listener
	ready    atomic.Bool
	history  history
}

// Listen binds the port, so that a bad address is reported before any work starts. Serve releases it.
func Listen(address string, client *summaries.Client, log *slog.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop what holds it, or give --listen another", address)
	} else if err != nil {
		return nil, fmt.Errorf("%w; give --listen a port, or an address of this machine and a port", err)
	}
	return &Server{client: client, log: log, listener: listener}, nil
}

// SetReady sets what /readyz answers.
func (s *Server) SetReady(ready bool) { s.ready.Store(ready) }

// Serve answers requests until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	server := &http.Server{
		Handler: s.routes(ctx), ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	s.log.Info("listening", "url", "http://"+s.listener.Addr().String())
	group.Go(func() error {
		s.history.record(ctx, s.status)
		return server.Close()
	})
	group.Go(func() error {
		if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve %s: %w", s.listener.Addr(), err)
		}
		return nil
	})
	return group.Wait()
}

func (s *Server) routes(ctx context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.metrics(ctx))
	mux.HandleFunc("GET /{$}", s.servePage)
	for _, name := range []string{"page.css", "page.js"} {
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/"+name) })
	}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { sayOK(w) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s.ready.Load() {
			sayOK(w)
		} else {
			http.Error(w, "not connected to the database or to NATS; the log says why", http.StatusServiceUnavailable)
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func sayOK(w io.Writer) {
	_, _ = io.WriteString(w, "ok\n") // it fails only if the client has left
}

func (s *Server) status(ctx context.Context) (*summaries.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, readWithin)
	defer cancel()
	return s.client.Status(ctx)
}
