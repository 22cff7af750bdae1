// Package cluster runs throw-away PostgreSQL servers on loopback, for tests, fault injection and benchmarks.
//
// The programs come from $PG_BINDIR, or else from the installed server. Their files go under $PG_TMPDIR, or else in
// the temporary directory. Every role is trusted without a password.
package cluster

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv/child"
)

// Superuser is the role that every cluster starts with.
const Superuser = "postgres"

const patience = time.Minute

// Settings are server parameters by name. Unless they say otherwise, fsync is off, the time zone is UTC, and a
// mistake of the compiler's is an error.
type Settings map[string]string

// Cluster is one server and its files. Starting and stopping it is for one goroutine at a time.
type Cluster struct {
	// Port stays the same across restarts.
	Port int
	// Settings are read at each Start.
	Settings Settings

	binDir  string
	dir     string
	account *syscall.Credential
	server  *child.Process
}

// New creates a cluster in a temporary directory and starts it. Close removes it.
func New(settings Settings) (*Cluster, error) {
	return create(settings, func(c *Cluster) error {
		return c.run("initdb", "-D", c.DataDir(), "-A", "trust", "-U", Superuser,
			"-E", "UTF8", "--locale=C.UTF-8", "--no-sync")
	})
}

// BaseBackup starts a physical copy of c on another port. The arguments go to pg_basebackup:
// with none the copy is a primary, and with "--write-recovery-conf" a standby that follows c.
func (c *Cluster) BaseBackup(args ...string) (*Cluster, error) {
	return create(c.Settings, func(backup *Cluster) error {
		return backup.run("pg_basebackup", append([]string{"-D", backup.DataDir(),
			"-d", c.URL(Superuser, "postgres"), "--checkpoint=fast", "--no-sync"}, args...)...)
	})
}

func create(settings Settings, fill func(*Cluster) error) (_ *Cluster, err error) {
	c := &Cluster{Settings: Settings{"fsync": "off", "timezone": "UTC", "summaryctl.fail_on_compiler_fault": "on"}}
	maps.Copy(c.Settings, settings)
	if c.binDir, err = findBinDir(); err != nil {
		return nil, err
	}
	if c.account, err = serverAccount(); err != nil {
		return nil, fmt.Errorf("find an account for the server: %w", err)
	}
	if c.dir, err = os.MkdirTemp(os.Getenv("PG_TMPDIR"), "summaryctl-pg-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()
	if c.account != nil {
		if err := os.Chown(c.dir, int(c.account.Uid), int(c.account.Gid)); err != nil {
			return nil, err
		}
	}
	if err := fill(c); err != nil {
		return nil, err
	}
	// Another process may take the port between the probe and the server's bind.
	for range 3 {
		if c.Port, err = FreePort(); err != nil {
			return nil, err
		}
		if err = c.Start(); err == nil {
			return c, nil
		}
	}
	return nil, err
}

// Start starts a stopped or crashed server, and returns when it accepts connections.
func (c *Cluster) Start() error {
	if c.server != nil && c.server.Running() {
		return errors.New("start PostgreSQL: it is already running")
	}
	args := []string{"-D", c.DataDir(), "-p", strconv.Itoa(c.Port), "-h", "127.0.0.1", "-k", ""}
	for name, value := range c.Settings {
		args = append(args, "-c", name+"="+value)
	}
	server, err := child.Start(c.Command("postgres", args...), c.logPath(), syscall.SIGQUIT)
	if err != nil {
		return fmt.Errorf("start PostgreSQL: %w", err)
	}
	c.server = server
	for deadline := time.Now().Add(patience); server.Running() && time.Now().Before(deadline); {
		if c.ready() {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.Join(fmt.Errorf("PostgreSQL did not start:\n%s", c.Log()), c.Crash())
}

// ready reads the status line of the pid file, as pg_ctl does: a connection might reach another server on the port.
func (c *Cluster) ready() bool {
	const pidLine, statusLine = 0, 7
	content, err := os.ReadFile(filepath.Join(c.DataDir(), "postmaster.pid"))
	lines := strings.Split(string(content), "\n")
	if err != nil || len(lines) <= statusLine || lines[pidLine] != strconv.Itoa(c.server.PID()) {
		return false
	}
	status := strings.TrimSpace(lines[statusLine])
	return status == "ready" || status == "standby"
}

// Stop shuts the server down cleanly, ending its connections.
func (c *Cluster) Stop() error { return c.stop(syscall.SIGINT) }

// Crash stops the server with no checkpoint, so that the next Start goes through recovery.
func (c *Cluster) Crash() error { return c.stop(syscall.SIGQUIT) }

func (c *Cluster) stop(how syscall.Signal) error {
	if c.server == nil {
		return nil
	}
	_, err := c.server.Stop(how, patience)
	return err
}

// Restart is Stop and then Start.
func (c *Cluster) Restart() error {
	if err := c.Stop(); err != nil {
		return err
	}
	return c.Start()
}

// Close ends the server and removes its files.
func (c *Cluster) Close() error { return errors.Join(c.Crash(), os.RemoveAll(c.dir)) }

// URL returns the connection string for a role and a database.
func (c *Cluster) URL(user, database string) string {
	address := url.URL{Scheme: "postgres", User: url.User(user), Host: "127.0.0.1:" + strconv.Itoa(c.Port),
		Path: "/" + database, RawQuery: "sslmode=disable"}
	return address.String()
}

// DataDir returns the server's data directory.
func (c *Cluster) DataDir() string { return filepath.Join(c.dir, "data") }

// Log returns all that the server has logged, or why that cannot be read.
func (c *Cluster) Log() string {
	content, err := os.ReadFile(c.logPath())
	if err != nil {
		return err.Error()
	}
	return string(content)
}

func (c *Cluster) logPath() string { return filepath.Join(c.dir, "log") }
