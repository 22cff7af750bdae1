package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/natsd"
)

// shippedJetStream gives the number of servers of each folder under deploy/jetstream.
var shippedJetStream = map[string]int{"one-node": 1, "three-nodes": 3}

func shippedFile(t *testing.T, folder, name string) string {
	t.Helper()
	return given(filepath.Abs(filepath.Join("../../../deploy/jetstream", folder, name)))(t)
}

func TestShippedJSONIsWhatStreamConfigPrints(t *testing.T) {
	t.Parallel()
	ctl := newSummaryctl(t, "")
	for folder, servers := range shippedJetStream {
		args := []string{"stream-config", "--nats-replicas", strconv.Itoa(servers)}
		for name, args := range map[string][]string{"stream.json": args, "consumer.json": append(slices.Clone(args), "--consumer")} {
			if path := shippedFile(t, folder, name); ctl.call(args...) != string(given(os.ReadFile(path))(t)) {
				t.Errorf("out of date; run: summaryctl %s > %s", strings.Join(args, " "), path)
			}
		}
	}
}

func TestRunsOnShippedJetStreamFiles(t *testing.T) {
	t.Parallel()
	cli, program := given(natsd.CLI())(t), given(natsd.Build())(t)
	for folder, size := range shippedJetStream {
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			servers := startShippedServers(t, program, folder, size)
			nats := func(user string, args ...string) (string, error) {
				cmd := exec.CommandContext(t.Context(), cli, append([]string{"--no-context", "--server", servers[0].URL(), "--user", user, "--password", user + "pw", "--timeout", "2s"}, args...)...)
				cmd.Env = []string{"HOME=" + t.TempDir()}
				out, err := cmd.CombinedOutput()
				if err != nil {
					err = fmt.Errorf("nats %s: %w\n%s", strings.Join(args, " "), err, out)
				}
				return string(out), err
			}
			testenv.Eventually(t, "the servers to elect a leader and take the stream", func() bool {
				_, err := nats("operator", "stream", "add", "--config", shippedFile(t, folder, "stream.json"))
				if err != nil {
					t.Log(err)
				}
				return err == nil
			})
			given(nats("operator", "consumer", "add", "summaryctl", "--config", shippedFile(t, folder, "consumer.json")))(t)

			s := newTills(t)
			var urls []string
			for _, server := range servers {
				urls = append(urls, "nats://summaryctl:summaryctlpw@"+server.Address)
			}
			s.setenv("SUMMARYCTL_NATS_URL=" + strings.Join(urls, ","))
			s.create("totals", tillTotals)
			run := s.startRun()
			s.sell()
			s.assertCurrent(s.source, "totals")
			testenv.Eventually(t, "run to purge what it has applied", func() bool {
				info := given(nats("operator", "stream", "info", "summaryctl", "--json"))(t)
				return strings.Contains(info, `"messages": 0,`) && !strings.Contains(info, `"last_seq": 0,`)
			})
			if err := run.Stop(); err != nil {
				t.Error(err)
			}
			if log := run.Log(); strings.Contains(log, "summaryctlpw") {
				t.Errorf("the password is in the log:\n%s", log)
			}
			for _, server := range servers {
				if log := server.Log(); strings.Contains(log, "Violation") {
					t.Errorf("run needs a permission that it lacks:\n%s", log)
				}
			}

			_, err := nats("summaryctl", "--inbox-prefix", "_INBOX_summaryctl", "stream", "rm", "summaryctl", "--force")
			if log := servers[0].Log(); err == nil || !strings.Contains(log, "Violation") {
				t.Errorf("the user summaryctl was not kept from deleting the stream: %v\n%s", err, log)
			}
		})
	}
}

func startShippedServers(t *testing.T, program, folder string, size int) (servers natsd.Cluster) {
	t.Helper()
	shared := []string{"NATS_OPERATOR_PASSWORD=operatorpw", "NATS_SUMMARYCTL_PASSWORD=summaryctlpw", "NATS_ROUTE_PASSWORD=routepw"}
	for i := 1; i <= size; i++ {
		server, route := given(natsd.New(program, t.TempDir(), fmt.Sprintf("nats%d", i)))(t), given(natsd.FreeAddress())(t)
		server.Args = []string{"--config", shippedFile(t, folder, "nats-server.conf")}
		server.Env = []string{"NATS_NAME=" + server.Name, "NATS_LISTEN=" + server.Address, "NATS_STORE_DIR=" + server.StoreDir(), "NATS_CLUSTER_LISTEN=" + route}
		servers, shared = append(servers, server), append(shared, fmt.Sprintf("NATS_ROUTE_%d=nats://route:routepw@%s", i, route))
	}
	for _, server := range servers {
		server.Env = append(server.Env, shared...)
	}
	t.Cleanup(servers.Kill)
	if err := servers.Start(); err != nil {
		t.Fatal(err)
	}
	return servers
}
