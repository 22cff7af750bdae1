package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

func TestProgramInAnotherModuleProducesAndConsumes(t *testing.T) {
	t.Parallel()
	const module = "github.com/summaryctl/summaryctl"
	l, dir := newLedger(t), t.TempDir()
	root, err := filepath.Abs("../../..")
	l.succeed(err)
	// With our own requirements it needs nothing that is not downloaded already.
	goMod := strings.Replace(checkoutText(t, "go.mod"), module, "example.com/embedder", 1) + "\nrequire " + module + " v0.0.0\nreplace " + module + " => " + root + "\n"
	for name, text := range map[string]string{
		"go.mod": goMod, "go.sum": checkoutText(t, "go.sum"), "main.go": checkoutText(t, "internal/test/e2e/testdata/embedder/main.go"),
	} {
		l.succeed(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	run := func(program string, args ...string) string {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", program, err, out)
		}
		return string(out)
	}
	run("go", "build", "-ldflags=-s -w", "-o", "embedder", ".")
	l.openAccounts(5)
	l.expectText(run(filepath.Join(dir, "embedder"), l.URL, testenv.NATS(t).URL), "caught up")
	l.AssertEqual("by_branch", ledgerQuery)
	l.expectValue("0", "SELECT count(*) FROM "+ledgerOutbox)
}
