package summaries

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

// Finding is the result of one of Doctor's checks.
type Finding struct {
	Check string `json:"check"`
	// Level is "ok", "warning" or "error".
	Level string `json:"level"`
	// Detail says what was found and, unless that is fine, the remedy.
	Detail string `json:"detail"`
}

// sqlChecks each return one row for each problem.
var sqlChecks = []struct {
	check, level, fine string
	needsCatalog       bool
	sql                string
}{
	{"version", "error", "PostgreSQL is 15 or later, and a primary", false, `
		SELECT 'PostgreSQL ' || current_setting('server_version') || ' is too old; upgrade to 15 or later' WHERE current_setting('server_version_num')::int < 150000
		UNION ALL SELECT 'this server is a standby; connect to the primary' WHERE pg_is_in_recovery()`},
	{"privileges", "error", "the role has what it needs", false, `
		SELECT format('role %I may not create schemas; GRANT CREATE ON DATABASE %I TO %1$I', current_user, current_database())
		WHERE to_regnamespace('summaryctl_private') IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
		UNION ALL SELECT format('role %I may not create temporary tables; GRANT TEMPORARY ON DATABASE %I TO %1$I', current_user, current_database())
		WHERE NOT has_database_privilege(current_database(), 'TEMPORARY')`},
	{"capture", "error", "every source has its triggers", true, `
		SELECT 'capture is suspended; run SELECT summaryctl.resume_capture()' FROM summaryctl_private.meta WHERE suspended
		UNION ALL SELECT format('the triggers or partitions of %s changed; summaryctl run or summaryctl rebuild repairs them', relid::regclass)
		FROM summaryctl_private.sources s WHERE signature IS DISTINCT FROM summaryctl_private.signature(s) AND NOT (SELECT suspended FROM summaryctl_private.meta)
		UNION ALL SELECT format('role %I no longer owns %s; GRANT %s TO %1$I', current_user, relid::regclass, relowner::regrole)
		FROM summaryctl_private.sources JOIN pg_class c ON c.oid = relid WHERE NOT pg_has_role(relowner, 'USAGE')`},
}

// longTransactions returns a row for each transaction that is older than $1.
const longTransactions = `
		SELECT format('session %s has had a transaction open for %s, so dead rows pile up; end it', pid, date_trunc('second', now() - xact_start))
		FROM pg_stat_activity WHERE xact_start < now() - $1::interval AND pid <> pg_backend_pid() AND backend_type = 'client backend'
		UNION ALL SELECT format('the transaction %L was prepared %s ago, so dead rows pile up; COMMIT PREPARED or ROLLBACK PREPARED it', gid, date_trunc('second', now() - prepared))
		FROM pg_prepared_xacts WHERE prepared < now() - $1::interval`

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

// Doctor checks the database, the targets and the link to NATS, and changes nothing. It warns of a transaction
// that is older than longTransaction.
func (c *Client) Doctor(ctx context.Context, nats NATSOptions, longTransaction time.Duration) []Finding {
	var found findings
	var ownStream string
	var unfit bool
	err := c.session(ctx, func(conn *database.Conn) (err error) {
		found.add("connection", "error", "reached "+conn.Address.String())
		found.add("pooler", "error", "no transaction pooler is in the way")
		usable := store.Check(ctx, conn)
		if unfit = usable != nil && !errors.Is(usable, store.ErrNotInstalled); unfit {
			found.add("catalog", "error", "", problemsOf(usable)...)
		}
		for _, check := range sqlChecks {
			var problems []string
			if unfit && check.needsCatalog {
				continue
			} else if usable == nil || !check.needsCatalog {
				if problems, err = database.Values[string](ctx, conn, check.sql); err != nil {
					return err
				}
			}
			found.add(check.check, check.level, check.fine, problems...)
		}
		long, err := database.Values[string](ctx, conn, longTransactions, longTransaction)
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
		c.checkSummaries(ctx, &found)
	}
	for _, name := range slices.Sorted(maps.Keys(c.targets)) {
		err := c.targets[name].With(ctx, "", func(conn *database.Conn) error { return conn.Ping(ctx) })
		found.add("target "+name, "error", "reached "+c.targets[name].Address.String(), problemsOf(err)...)
	}
	if nats.URL == "" {
		found.add("nats", "error", "JetStream is embedded")
	} else {
		found.add("nats", "error", "JetStream is reachable and fit for use", problemsOf(checkNATS(ctx, nats, ownStream))...)
	}
	return found
}

func (c *Client) checkSummaries(ctx context.Context, found *findings) {
	status, err := c.Status(ctx)
	if err != nil {
		found.add("summaries", "error", "", problemsOf(err)...)
		return
	}
	var stuck, idle, outbox []string
	for _, s := range status.Summaries {
		if s.State == store.Failing || s.State == store.Broken {
			stuck = append(stuck, fmt.Sprintf("%s is %s (%s); mend the cause, and it heals by itself", s.Name, s.State, strings.ReplaceAll(s.Error, "\n", " ")))
		}
	}
	for _, warning := range status.Warnings {
		if warning == notRunning {
			idle = append(idle, warning+"; start it")
		} else {
			outbox = append(outbox, warning+"; let the summaries catch up, or in an emergency run SELECT summaryctl.suspend_capture()")
		}
	}
	found.add("summaries", "error", "none is failing or broken", stuck...)
	found.add("run", "warning", "no summary is left without a producer", idle...)
	found.add("outbox", "warning", "no outbox is large or growing", outbox...)
}

func checkNATS(ctx context.Context, o NATSOptions, ownStream string) error {
	conn, err := stream.Open(o.options(""), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer conn.Close()
	for tries := 0; tries < 10 && conn.Check() != nil && database.Sleep(ctx, 100*time.Millisecond) == nil; tries++ {
	}
	if _, _, err = conn.Find(ctx, stream.Database{OwnStream: cmp.Or(ownStream, stream.SharedName)}); errors.Is(err, stream.ErrAway) {
		err = fmt.Errorf("%w; check that it is up, and --nats-url and the credentials", err)
	}
	return err
}
