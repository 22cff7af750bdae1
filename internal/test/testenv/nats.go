package testenv

import (
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// NATSServer is a nats-server with JetStream, on a loopback port, inside the test's process.
type NATSServer struct {
	// URL stays the same across restarts.
	URL string
	// StoreDir holds the streams. Remove it between Stop and Start to lose them.
	StoreDir string

	// Limits are the operator's, and are read at each Start.
	Limits server.JSLimitOpts

	t       testing.TB
	port    int
	running *server.Server
}

// NATS starts a server, and stops it when the test ends.
func NATS(t testing.TB) *NATSServer {
	t.Helper()
	n := &NATSServer{StoreDir: t.TempDir(), t: t, port: server.RANDOM_PORT}
	t.Cleanup(n.Stop)
	n.Start()
	return n
}

// Start starts a stopped server, and returns when it accepts connections.
func (n *NATSServer) Start() {
	n.t.Helper()
	if n.running != nil {
		n.t.Fatal("start NATS: it is already running")
	}
	started, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: n.port, JetStream: true, StoreDir: n.StoreDir, NoSigs: true, NoLog: true, JetStreamLimits: n.Limits,
	})
	if err != nil {
		n.t.Fatalf("start NATS: %v", err)
	}
	n.running = started
	started.Start()
	if !started.ReadyForConnections(15 * time.Second) {
		n.t.Fatal("start NATS: it accepts no connections")
	}
	n.URL, n.port = started.ClientURL(), started.Addr().(*net.TCPAddr).Port
}

// Stop shuts the server down, if it is running.
func (n *NATSServer) Stop() {
	if n.running != nil {
		n.running.Shutdown()
		n.running.WaitForShutdown()
		n.running = nil
	}
}
