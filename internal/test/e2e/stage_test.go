package e2e

import (
	"log/slog"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/summaries"
)

// stage is where cases are played: a database with run up. It is driven through the Go API, whose sessions stay warm,
// since a command for each step would take several times as long.
type stage struct {
	source, target *testenv.DB // the same, unless the summaries live in a second server
	client         *summaries.Client
}

// newStage keeps the summaries current until the test ends. Cases switch roles and replication modes, which takes a superuser.
func newStage(t *testing.T, source, target *testenv.DB) stage {
	config := summaries.Config{DatabaseURL: source.AdminURL, Log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))}
	if source != target {
		config.Targets = map[string]string{"second": target.AdminURL}
	}
	client, err := summaries.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	done, options := make(chan error), summaries.RunOptions{DataDir: t.TempDir(), Connections: 1, PollInterval: testenv.PollInterval, RetryDelay: 200 * time.Millisecond}
	go func() { done <- client.Run(t.Context(), options) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
		client.Close()
	})
	return stage{source, target, client}
}

// stages lends a stage to one case after another, since setting one up costs more than most cases do.
type stages struct {
	owner *testing.T
	mu    sync.Mutex
	idle  []stage
}

// outlastsItsSchemas matches a case that leaves something behind when its schemas are dropped.
var outlastsItsSchemas = regexp.MustCompile(`(?i)\b(ROLE|DATABASE|PUBLICATION|DEFAULT PRIVILEGES|EVENT TRIGGER|pg_catalog|summaryctl\w*)\b`)

const dropSchemas = `DO $$ DECLARE name text; BEGIN
	FOR name IN SELECT oid::regnamespace FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema|summaryctl)' LOOP
		EXECUTE 'DROP SCHEMA ' || name || ' CASCADE';
	END LOOP;
	CREATE SCHEMA public;
	GRANT USAGE ON SCHEMA public TO PUBLIC;
END $$`

func (s *stages) borrow(t *testing.T, path string) stage {
	if text, err := os.ReadFile(path); err != nil || outlastsItsSchemas.Match(text) {
		db := testenv.Postgres(t)
		return newStage(t, db, db)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		db := testenv.Postgres(s.owner)
		s.idle = append(s.idle, newStage(s.owner, db, db))
	}
	lent := s.idle[0]
	s.idle = s.idle[1:]
	db := lent.source.For(t)
	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		s.clear(t, lent.client, db)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.idle = append(s.idle, lent)
	})
	return stage{db, db, lent.client}
}

func (s *stages) clear(t *testing.T, client *summaries.Client, db *testenv.DB) {
	db.AdminExec("DROP SCHEMA IF EXISTS acceptance_oracle, upstream CASCADE")
	status, err := client.Status(s.owner.Context())
	if err == nil && len(status.Summaries) > 0 {
		var names []string
		for _, summary := range status.Summaries {
			names = append(names, summary.Name)
		}
		_, err = client.Drop(s.owner.Context(), summaries.DropOptions{}, names...)
	}
	if err != nil {
		t.Fatal(err)
	}
	db.AdminExec(dropSchemas)
}
