package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// Finding is documented as summaries.Finding.
type Finding struct {
	Check  string
	Level  string
	Detail string
}

const versionProblems = `
		SELECT 'PostgreSQL ' || current_setting('server_version') || ' is too old; upgrade to 15 or later' WHERE current_setting('server_version_num')::int < 150000
		UNION ALL SELECT 'this server is a standby; connect to the primary' WHERE pg_is_in_recovery()`

// databaseChecks each return one sentence for each problem.
var databaseChecks = []struct {
	check, level string
	fine         string
	needsCatalog bool
	problems     func(context.Context, *database.Conn) ([]string, error)
}{
	{"version", "error", "PostgreSQL is 15 or later, and a primary", false, func(ctx context.Context, conn *database.Conn) ([]string, error) {
		return database.Values[string](ctx, conn, versionProblems)
	}},
	{"privileges", "error", "the role has what it needs", false, store.PrivilegeProblems},
	{"capture", "error", "every source has its triggers", true, store.CaptureProblems},
	{"row security", "warning", "no summary shows a role what a policy hides from it", true, store.RowSecurityProblems},
	{"replication", "warning", "no published table would stop a subscriber", true, store.ReplicationProblems},
	{"compiler", "warning", "no plan is slower because of a bug", true, store.CompilerFaults},
}

// longTransactions returns a row for each transaction that is older than $1, and one for those whose age is hidden.
const longTransactions = `
		SELECT format('session %s has had a transaction open for %s, so dead rows pile up; end it', pid, date_trunc('second', now() - xact_start))
		FROM pg_stat_activity WHERE xact_start < now() - $1::interval AND pid <> pg_backend_pid() AND backend_type = 'client backend'
		UNION ALL SELECT format('the transaction %L was prepared %s ago, so dead rows pile up; COMMIT PREPARED or ROLLBACK PREPARED it', gid, date_trunc('second', now() - prepared))
		FROM pg_prepared_xacts WHERE prepared < now() - $1::interval
		UNION ALL SELECT format('role %I cannot see how long the transactions of other roles have been open (sessions %s); GRANT pg_read_all_stats TO %1$I',
			session_user, string_agg(pid::text, ', ' ORDER BY pid))
		FROM pg_stat_activity WHERE state IS NULL AND usesysid IS NOT NULL AND datid IS NOT NULL
		AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'virtualxid') HAVING count(*) > 0`

// findLongTransactions runs as the login role, which may see more sessions than the catalog's owner.
func findLongTransactions(ctx context.Context, conn *database.Conn, age time.Duration) (found []string, err error) {
	err = conn.Transact(ctx, func() error {
		if err := conn.Do(ctx, "SET LOCAL ROLE NONE"); err != nil {
			return err
		}
		found, err = database.Values[string](ctx, conn, longTransactions, age)
		return err
	})
	return found, err
}

type findings []Finding

func (f *findings) add(check, level, fine string, problems ...string) {
	if len(problems) == 0 {
		*f = append(*f, Finding{check, "ok", fine})
	}
	for _, problem := range problems {
		*f = append(*f, Finding{check, level, problem})
	}
}

func problemsOf(err error) []string {
	if err == nil {
		return nil
	}
	return []string{database.Explain(err)}
}

// Doctor checks the database, the targets and the link to NATS.
func (c Checker) Doctor(ctx context.Context, nats stream.Options, longTransaction time.Duration) []Finding {
	var found findings
	var ownStream string
	var unfit bool
	var consumers int
	err := c.Session(ctx, func(conn *database.Conn) (err error) {
		found.add("connection", "error", "reached "+conn.Address.String())
		found.add("pooler", "error", "no transaction pooler is in the way")
		usable := store.Check(ctx, conn)
		if unfit = usable != nil && !errors.Is(usable, store.ErrNotInstalled); unfit {
			found.add("catalog", "error", "", problemsOf(usable)...)
		}
		if usable == nil {
			if own, err := store.OwnFunctions(ctx, conn); err != nil {
				return err
			} else if !own {
				found.add("catalog", "error", "", "the installed functions are not this summaryctl's; start summaryctl run, or pass the output of summaryctl sql to psql")
			}
		}
		for _, check := range databaseChecks {
			var problems []string
			if unfit && check.needsCatalog {
				continue
			} else if usable == nil || !check.needsCatalog {
				if problems, err = check.problems(ctx, conn); err != nil {
					return err
				}
			}
			found.add(check.check, check.level, check.fine, problems...)
		}
		long, err := findLongTransactions(ctx, conn, longTransaction)
		if err != nil {
			return err
		}
		found.add("long transactions", "warning", "none has been open for more than "+longTransaction.String(), long...)
		ownStream, err = store.OwnStream(ctx, conn)
		return err
	})
	switch {
	case errors.Is(err, database.ErrPooler):
		found.add("pooler", "error", "", database.ErrPooler.Error())
	case err != nil:
		found.add("connection", "error", "", problemsOf(err)...)
	case !unfit:
		consumers = c.checkSummaries(ctx, &found)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Targets)) {
		err := c.Targets[name].With(ctx, "", func(conn *database.Conn) error { return conn.Ping(ctx) })
		found.add("target "+name, "error", "reached "+c.Targets[name].Address.String(), problemsOf(err)...)
	}
	if nats.URL == "" {
		found.add("nats", "error", "JetStream is embedded")
	} else {
		found.add("nats", "error", "JetStream is reachable and fit for use", problemsOf(checkNATS(ctx, nats, ownStream, consumers))...)
	}
	return found
}

// checkSummaries adds the findings about summaries, and returns the number of summaries.
func (c Checker) checkSummaries(ctx context.Context, found *findings) int {
	status, err := c.StatusOf(ctx)
	if err != nil {
		found.add("summaries", "error", "", problemsOf(err)...)
		return 0
	}
	var stuck, idle, outbox []string
	for _, s := range status.Summaries {
		if s.State == store.Failing || s.State == store.Broken || s.State == stalled || s.HeldKeys > 0 {
			stuck = append(stuck, fmt.Sprintf("%s is %s (%s); remove the cause, and it heals by itself", s.Name, s.State, strings.ReplaceAll(s.Error, "\n", " ")))
		}
	}
	for _, warning := range status.Warnings {
		if warning == notRunning {
			idle = append(idle, warning+"; start it")
		} else if strings.HasPrefix(warning, producerStalled) {
			stuck = append(stuck, warning)
		} else {
			outbox = append(outbox, warning+"; let the summaries catch up, or in an emergency run SELECT summaryctl.suspend_capture()")
		}
	}
	found.add("summaries", "error", "none is degraded, stalled, failing or broken", stuck...)
	found.add("run", "warning", "no summary is left without a producer", idle...)
	found.add("outbox", "warning", "no outbox is large or growing", outbox...)
	return len(status.Summaries)
}

func checkNATS(ctx context.Context, o stream.Options, ownStream string, consumers int) error {
	conn, err := stream.Open(o, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer conn.Close()
	for tries := 0; tries < 10 && conn.Check() != nil && database.Sleep(ctx, 100*time.Millisecond) == nil; tries++ {
	}
	if err = conn.CheckRoom(ctx, stream.Database{OwnStream: cmp.Or(ownStream, stream.SharedName)}, consumers); errors.Is(err, stream.ErrAway) {
		err = fmt.Errorf("%w; check that it is up, and --nats-url and the credentials", err)
	}
	return err
}
