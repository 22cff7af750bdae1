package sql

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestInstallScriptIsCurrent(t *testing.T) {
	shipped, err := os.ReadFile("install.sql")
	if err != nil {
		t.Fatal(err)
	}
	if string(shipped) != Install {
		t.Error("install.sql differs from the files that it is made of; run go generate ./sql")
	}
}

func TestMigrationsAreNumberedWithoutAGap(t *testing.T) {
	for _, migration := range parts.Migrations {
		if want := fmt.Sprintf("schema/%03d_", migration.Number); !strings.HasPrefix(migration.Path, want) {
			t.Errorf("%s should start with %s", migration.Path, want)
		}
	}
}

func TestEveryFunctionFileIsInstalled(t *testing.T) {
	if all := read("functions/*/*.sql"); len(all) != len(parts.Functions) {
		t.Errorf("the script has %d of %d files; add the new folder to subjects", len(parts.Functions), len(all))
	}
}
