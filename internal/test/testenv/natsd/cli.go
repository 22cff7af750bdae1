package natsd

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

const cliPackage = "github.com/nats-io/natscli/nats@v0.5.0"

// CLI returns the path of the nats command, which it installs with go install if it is missing.
func CLI() (string, error) {
	if path, err := exec.LookPath("nats"); err == nil {
		return path, nil
	}
	out, err := exec.Command("go", "env", "GOBIN", "GOPATH").Output()
	if err != nil {
		return "", fmt.Errorf("go env: %w", err)
	}
	gobin, gopath, _ := strings.Cut(string(out), "\n")
	path := filepath.Join(cmp.Or(gobin, filepath.Join(filepath.SplitList(strings.TrimSpace(gopath))[0], "bin")), "nats")
	if _, err := exec.LookPath(path); err == nil {
		return path, nil
	}
	if out, err := exec.Command("go", "install", cliPackage).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go install %s: %w\n%s", cliPackage, err, out)
	}
	return path, nil
}
