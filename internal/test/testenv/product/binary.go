// Package product drives a built summaryctl from outside, as a user does.
package product

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Build returns $SUMMARYCTL, or else compiles the module around the working directory into dir.
func Build(dir string) (string, error) {
	if path := os.Getenv("SUMMARYCTL"); path != "" {
		return filepath.Abs(path)
	}
	path := filepath.Join(dir, "summaryctl")
	out, err := exec.Command("go", "build", "-o", path, "github.com/summaryctl/summaryctl/cmd/summaryctl").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build summaryctl: %w\n%s", err, out)
	}
	return path, nil
}

// Binary is summaryctl and the surroundings that it runs in.
type Binary struct {
	Path string
	// Dir is the working directory, which also receives the logs of started processes.
	Dir string
	// Env holds NAME=value pairs. Of the caller's own variables, none that summaryctl reads is passed on.
	Env []string
}

// Result is what a finished command printed and returned.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares a command for a caller that needs its own pipes or terminal.
func (b Binary) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, b.Path, args...)
	cmd.Dir = b.Dir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isSetting), b.Env...)
	return cmd
}

// isSetting keeps a test from reaching the developer's own database or NATS.
func isSetting(variable string) bool {
	return slices.ContainsFunc([]string{"SUMMARYCTL_", "DATABASE_URL=", "PG"}, func(prefix string) bool {
		return strings.HasPrefix(variable, prefix)
	})
}

// Call runs a command to its end. An exit status other than 0 is a result, not an error.
func (b Binary) Call(ctx context.Context, stdin string, args ...string) (Result, error) {
	var stdout, stderr bytes.Buffer
	cmd := b.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	result := Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = ctx.Err()
	}
	if err != nil {
		return result, fmt.Errorf("summaryctl %s: %w", strings.Join(args, " "), err)
	}
	return result, nil
}
