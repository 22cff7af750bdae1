// Package natsd runs real nats-server processes on loopback, which can be killed and can form a cluster.
package natsd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv/child"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

// Build returns the nats-server that go.mod names. Go keeps it in its build cache.
var Build = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "tool", "-n", "nats-server").Output()
	if err != nil {
		return "", fmt.Errorf("build nats-server: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// Server is one nats-server. Its address stays the same across restarts.
type Server struct {
	Name, Address string
	// Dir holds its log, and its store unless its arguments say otherwise.
	Dir  string
	Args []string
	Env  []string

	program string
	process *child.Process
}

// FreeAddress returns a loopback address that nothing listens on at the moment.
func FreeAddress() (string, error) {
	port, err := cluster.FreePort()
	return fmt.Sprintf("127.0.0.1:%d", port), err
}

// New prepares a server in a folder of its own under dir. The caller adds to its arguments and starts it.
func New(program, dir, name string) (*Server, error) {
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	s := &Server{Name: name, Address: address, Dir: filepath.Join(dir, name), program: program}
	return s, os.MkdirAll(s.Dir, 0o700)
}

// NewCluster prepares servers with JetStream that route to each other. A single one stands alone.
func NewCluster(program, dir string, size int) (Cluster, error) {
	servers, routes := make(Cluster, size), make([]string, size)
	for i := range servers {
		route, err := FreeAddress()
		if err != nil {
			return nil, err
		}
		if servers[i], err = New(program, dir, fmt.Sprintf("nats%d", i+1)); err != nil {
			return nil, err
		}
		routes[i] = "nats://" + route
	}
	for i, s := range servers {
		s.Args = []string{"--name", s.Name, "--jetstream", "--store_dir", s.StoreDir()}
		if size > 1 {
			// Clients that learnt the servers' own addresses would go round a proxy.
			s.Args = append(s.Args, "--cluster_name", "test", "--cluster", routes[i], "--routes", strings.Join(routes, ","), "--no_advertise")
		}
	}
	return servers, nil
}

// URL is where clients connect.
func (s *Server) URL() string { return "nats://" + s.Address }

// StoreDir is the place for its streams.
func (s *Server) StoreDir() string { return filepath.Join(s.Dir, "store") }

// Start returns when the server accepts connections.
func (s *Server) Start() (err error) {
	host, port, _ := strings.Cut(s.Address, ":")
	cmd := exec.CommandContext(context.Background(), s.program, append([]string{"--addr", host, "--port", port}, s.Args...)...)
	cmd.Dir, cmd.Env = s.Dir, append(os.Environ(), s.Env...)
	if s.process, err = child.Start(cmd, filepath.Join(s.Dir, "log"), syscall.SIGKILL); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); s.process.Running() && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", s.Address); err == nil {
			return conn.Close()
		}
	}
	s.Kill()
	return errors.New("nats-server did not start:\n" + s.Log())
}

// Kill ends the server as kill -9 does.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.Kill()
	}
}

// Log returns all that the server has logged, or why that cannot be read.
func (s *Server) Log() string {
	content, err := os.ReadFile(filepath.Join(s.Dir, "log"))
	if err != nil {
		return err.Error()
	}
	return string(content)
}
