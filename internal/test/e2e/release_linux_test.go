package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

func TestReleasePackageMaintainsASummary(t *testing.T) {
	t.Parallel()
	dist, root := t.TempDir(), t.TempDir()
	inDist := func(program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dist
		return outputOfProgram(t, cmd)
	}
	inDist(checkoutPath(t, "scripts/release"), "1.2.3-rc1", ".")
	checked := firstGroups(`(?m)^(\S+): OK$`, inDist("env", "LC_ALL=C", "sha256sum", "--check", "SHA256SUMS"))
	if len(checked) != 2 {
		t.Fatalf("want checksums of a .deb, which takes dpkg-deb, and an archive; got %q", checked)
	}
	name := "summaryctl_1.2.3-rc1_linux_" + runtime.GOARCH
	deb := checked[0]
	if !strings.HasSuffix(deb, ".deb") {
		deb = checked[1]
	}
	if version := inDist("dpkg-deb", "--field", deb, "Version"); version != "1.2.3~rc1\n" {
		t.Errorf("the .deb has the version %q", version)
	}
	inDist("dpkg-deb", "--extract", deb, root)
	inDist("tar", "-xzf", name+".tar.gz")
	if version := inDist("./"+name+"/summaryctl", "--version"); !strings.HasSuffix(version, " 1.2.3-rc1\n") {
		t.Errorf("the archive's binary says %q", version)
	}
	if secrets, err := os.Stat(filepath.Join(root, "etc/summaryctl/environment")); err != nil || secrets.Mode().Perm() != 0o600 {
		t.Errorf("the file for passwords is missing, or others can read it: %v", err)
	}

	// From here on only the package's files are used: its unit's command, its settings and its example.
	packaged := func(path string) string {
		t.Helper()
		text, err := os.ReadFile(filepath.Join(root, path))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	start := firstGroups(`(?m)^ExecStart=(.*)$`, packaged("usr/lib/systemd/system/summaryctl.service"))
	command := strings.Fields(start[0])
	for i, word := range command {
		if filepath.IsAbs(word) {
			command[i] = filepath.Join(root, word)
		}
	}
	db := testenv.Postgres(t)
	s := newSummaryctl(t, db.URL)
	s.Path = command[0]
	run, err := s.Start(command[1:]...)
	if err != nil {
		t.Fatal(err)
	}
	defer run.Kill()

	const example = "usr/share/doc/summaryctl/examples/dept_counts/"
	db.Exec(packaged(example + "schema.sql"))
	s.call("apply", filepath.Join(root, example, "summaries"))
	db.Exec(packaged(example + "changes.sql"))
	s.wait()
	db.AssertEqual("dept_counts", activeByDept)
	if err := run.Stop(); err != nil {
		t.Errorf("%v\n%s", err, run.Log())
	}
}
