package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// findBinDir returns the directory that holds PostgreSQL's server programs.
func findBinDir() (string, error) {
	if dir := os.Getenv("PG_BINDIR"); dir != "" {
		if !hasServer(dir) {
			return "", fmt.Errorf("PG_BINDIR is %s, which holds no initdb", dir)
		}
		return filepath.Abs(dir)
	}
	// pg_config also comes with the client library alone.
	if out, err := exec.Command("pg_config", "--bindir").Output(); err == nil {
		if dir := strings.TrimSpace(string(out)); hasServer(dir) {
			return dir, nil
		}
	}
	if initdb, err := exec.LookPath("initdb"); err == nil {
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil {
			return filepath.Dir(initdb), nil
		}
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin") // the pattern is well formed
	for _, dir := range slices.Backward(debian) {
		if hasServer(dir) {
			return dir, nil
		}
	}
	return "", errors.New("no PostgreSQL server is installed; run scripts/test, which installs one, or set PG_BINDIR")
}

func hasServer(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "initdb"))
	return err == nil
}

// serverAccount returns whom the server runs as: nobody under root, which PostgreSQL refuses, and otherwise nil.
func serverAccount() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// Program returns the path of one of this version's programs, such as psql, pg_dump or pgbench.
func (c *Cluster) Program(name string) string { return filepath.Join(c.binDir, name) }

// Command prepares one of PostgreSQL's programs to run under the account that owns the data directory.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(c.Program(program), args...)
	cmd.Dir = c.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.account}
	return cmd
}

func (c *Cluster) run(program string, args ...string) error {
	if out, err := c.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}
