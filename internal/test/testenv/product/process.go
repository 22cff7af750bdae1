package product

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv/child"
)

// Process is a summaryctl command in the background, usually run.
type Process struct {
	*child.Process
	logPath string
}

// Start starts a command in the background: Start("run", "--data-dir", dir).
func (b Binary) Start(args ...string) (*Process, error) {
	log, err := os.CreateTemp(b.Dir, "summaryctl-*.log")
	if err != nil {
		return nil, err
	}
	if err := log.Close(); err != nil {
		return nil, err
	}
	started, err := child.Start(b.Command(context.Background(), args...), log.Name(), syscall.SIGKILL)
	if err != nil {
		return nil, fmt.Errorf("start summaryctl: %w", err)
	}
	return &Process{Process: started, logPath: log.Name()}, nil
}

// Stop sends SIGTERM. It fails unless the process then exits within 15 s, and without an error status.
func (p *Process) Stop() error {
	if !p.Running() {
		return errors.New("summaryctl had already exited")
	}
	code, err := p.Process.Stop(syscall.SIGTERM, 15*time.Second)
	// The status is -1 when the signal arrives before the process has set up its handler.
	if err == nil && code > 0 {
		return fmt.Errorf("summaryctl exited %d on SIGTERM", code)
	}
	return err
}

// Log returns all that the process has printed, or why that cannot be read.
func (p *Process) Log() string {
	content, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(content)
}
