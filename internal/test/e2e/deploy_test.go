package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/viper"

	"github.com/summaryctl/summaryctl/internal/config"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

const activeByDept = "SELECT deptno, count(*) AS emp_count FROM emp WHERE status = 'ACTIVE' GROUP BY deptno"

func parseDeployYAML(t *testing.T, text string) *viper.Viper {
	t.Helper()
	parsed := viper.New()
	parsed.SetConfigType("yaml")
	if err := parsed.ReadConfig(strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestDeploySettingsFileHasEverySetting(t *testing.T) {
	t.Parallel()
	s := newSummaryctl(t, "")
	// This command reads the settings and connects to nothing.
	defaults := s.call("stream-config")
	if shipped := s.call("stream-config", "--config", checkoutPath(t, "deploy/summaryctl.yaml")); shipped != defaults {
		t.Errorf("the file as shipped gives\n%s\nand no file gives\n%s", shipped, defaults)
	}

	uncommented := regexp.MustCompile(`(?m)^#(\w|  )`).ReplaceAllString(checkoutText(t, "deploy/summaryctl.yaml"), "$1")
	if err := os.WriteFile(filepath.Join(s.Dir, "summaryctl.yaml"), []byte(uncommented), 0o600); err != nil {
		t.Fatal(err)
	}
	if shown := s.call("stream-config"); shown != defaults {
		t.Errorf("the values shown give\n%s\nand the defaults give\n%s", shown, defaults)
	}
	listed, keys := slices.Sorted(slices.Values(parseDeployYAML(t, uncommented).AllKeys())), slices.Sorted(slices.Values(config.Keys))
	if !slices.Equal(listed, keys) {
		t.Errorf("deploy/summaryctl.yaml has the keys\n%q, and the settings are\n%q", listed, keys)
	}
}

// bodyOnceOK waits for an address to answer 200.
func bodyOnceOK(t *testing.T, address string) string {
	t.Helper()
	var body []byte
	testenv.Eventually(t, address+" to answer 200", func() bool {
		response, err := http.Get(address)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
		return err == nil && response.StatusCode == http.StatusOK
	})
	return string(body)
}

// The stack's commands and health checks run here outside containers, on the test's servers.
func TestDeployComposeCommandsMaintainTheExample(t *testing.T) {
	t.Parallel()
	services := parseDeployYAML(t, checkoutText(t, "compose.yaml")).Sub("services")
	for service := range services.AllSettings() {
		for _, port := range services.GetStringSlice(service + ".ports") {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", service, port)
			}
		}
	}
	mounted := func(service string) (source, inside string) {
		volumes := services.GetStringSlice(service + ".volumes")
		parts := strings.Split(volumes[len(volumes)-1], ":")
		return parts[0], parts[1]
	}
	db, port := testenv.Postgres(t), unusedPort(t)
	schema, _ := mounted("postgres")
	db.Exec(checkoutText(t, schema))

	s := newSummaryctl(t, "")
	native := map[string]string{
		"SUMMARYCTL_DATABASE_URL": db.URL, "SUMMARYCTL_NATS_URL": testenv.NATS(t).URL, "SUMMARYCTL_LISTEN": port, "SUMMARYCTL_DATA_DIR": t.TempDir(),
	}
	for _, variable := range firstGroups(`(SUMMARYCTL_\w+)[=:]`, checkoutText(t, "Dockerfile")+checkoutText(t, "compose.yaml")) {
		if native[variable] == "" {
			t.Fatalf("the containers set %s, for which this test has no value", variable)
		}
		s.Env = append(s.Env, variable+"="+native[variable])
	}
	apply := services.GetStringSlice("example.command")
	folder, inside := mounted("example")
	apply[slices.Index(apply, inside)] = checkoutPath(t, folder)
	s.call(apply...)
	run, err := s.Start(services.GetStringSlice("summaryctl.command")...)
	if err != nil {
		t.Fatal(err)
	}
	defer run.Kill()
	for _, path := range firstGroups(`http://127.0.0.1:9477(/\w+)`, checkoutText(t, "Dockerfile")+checkoutText(t, "compose.yaml")) {
		bodyOnceOK(t, "http://127.0.0.1:"+port+path)
	}
	db.Exec(checkoutText(t, "examples/dept_counts/changes.sql"))
	s.wait()
	db.AssertEqual("dept_counts", activeByDept)
}

func TestDeployAlertsAndDocsNameRealMetrics(t *testing.T) {
	t.Parallel()
	db, port := testenv.Postgres(t), unusedPort(t)
	db.Exec(checkoutText(t, "examples/dept_counts/schema.sql"))
	s := newSummaryctl(t, db.URL)
	s.create("dept_counts", activeByDept)
	s.startRun("--listen", port)
	served := slices.DeleteFunc(firstGroups(`(?m)^# TYPE (\w+)`, bodyOnceOK(t, "http://127.0.0.1:"+port+"/metrics")),
		func(metric string) bool { return strings.HasPrefix(metric, "summaryctl_process_") })

	if documented := firstGroups("(?m)^\\| `(summaryctl_\\w+)`", checkoutText(t, "docs/operations.md")); !slices.Equal(documented, served) {
		t.Errorf("docs/operations.md has the metrics\n%q, and run serves\n%q", documented, served)
	}
	for _, metric := range firstGroups(`(summaryctl_\w+)`, checkoutText(t, "deploy/alerts.yml")) {
		if !slices.Contains(served, metric) {
			t.Errorf("deploy/alerts.yml reads %s, which run does not serve", metric)
		}
	}
}
