package cli_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	neturl "net/url"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

// listen starts run on a bare port, and returns the URL that it logs.
func (u *user) listen() (*product.Process, string) {
	run := u.start("run", "--data-dir", "data", "--listen", "0", "--exceptions-tries", "1")
	u.awaitOutput(run, "msg=starting")
	u.awaitOutput(run, "msg=listening")
	url := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(run.Log())
	if url == "" {
		u.t.Fatal("a bare port is not on loopback")
	}
	return run, url
}

// request returns the status line and the body.
func request(t *testing.T, method, url string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(req)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response.Status + "\n" + string(body)
}

func awaitAnswer(t *testing.T, url, want string) {
	t.Helper()
	testenv.Eventually(t, want+" from "+url, func() bool { return strings.Contains(request(t, "GET", url), want) })
}

func TestMetricsAndHealth(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	t.Parallel()
	u := newUser(t)
	run, url := u.listen()
	awaitAnswer(t, url+"/readyz", "200 OK")
	mentions(t, request(t, "GET", url), "200 OK", "There are no summaries")
	mentions(t, request(t, "POST", url), "405")
	mentions(t, request(t, "GET", url+"/page.html"), "404")
	mentions(t, u.exits(1, "run", "--data-dir", "other", "--listen", strings.TrimPrefix(url, "http://")), "the port is in use")
	mentions(t, u.exits(1, "run", "--data-dir", "data", "--listen", "0"), "in use by another summaryctl run")

	u.exits(0, "create", "counts", "--query", deptCounts)
	u.db.Exec("INSERT INTO emp (deptno) VALUES (1), (2), (3)")
	u.exits(0, "wait")
	u.exits(0, "rebuild", "counts")
	u.exits(0, "pause", "counts")
	u.db.Exec("INSERT INTO emp (deptno) VALUES (4), (5)")
	metrics := request(t, "GET", url+"/metrics")
	for _, line := range []string{
		`up 1`, `ready 1`, `producer_running 1`, `source_outbox_bytes{source="public.emp"} [1-9].*`,
		`summary_applied_changes_total{summary="public.counts"} 3`, `summary_pending_changes{summary="public.counts"} 2`,
		`summary_rebuilds_total{summary="public.counts"} 1`, `summary_errors_total{summary="public.counts"} 0`,
		`summary_lag_seconds{summary="public.counts"} .*[1-9].*`, `summary_state_bytes{summary="public.counts"} [1-9].*`,
		`summary_state{state="paused",summary="public.counts"} 1`, `summary_state{state="live",summary="public.counts"} 0`,
	} {
		if !regexp.MustCompile("(?m)^summaryctl_" + line + "$").MatchString(metrics) {
			t.Errorf("no line matches %s in:\n%s", line, metrics)
		}
	}

	u.db.AdminExec("ALTER ROLE " + u.db.Name + " NOLOGIN")
	u.db.AdminExec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1", u.db.Name)
	awaitAnswer(t, url+"/readyz", "503")
	awaitAnswer(t, url+"/metrics", "\nsummaryctl_up 0\n")
	mentions(t, request(t, "GET", url), "503", "cannot be read")
	mentions(t, request(t, "GET", url+"/healthz"), "200 OK")
	u.db.AdminExec("ALTER ROLE " + u.db.Name + " LOGIN")
	awaitAnswer(t, url+"/readyz", "200 OK")
	u.interrupt(run, 0)
}

// browse returns the page as headless Chromium has it after its script has run for a while, and the console.
func browse(t *testing.T, url string) (dom, console string) {
	t.Helper()
	program, err := exec.LookPath("chromium-browser")
	if err != nil {
		program = "chromium"
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var log strings.Builder
	cmd := exec.CommandContext(ctx, program, "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--user-data-dir="+t.TempDir(),
		"--enable-logging=stderr", "--virtual-time-budget=7000", "--dump-dom", url)
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &log)
	}
	return string(out), strings.Join(regexp.MustCompile(`.*:CONSOLE.*`).FindAllString(log.String(), -1), "\n")
}

func TestStatusPageInABrowser(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a browser")
	}
	t.Parallel()
	u := newUser(t)
	const rowData = "Ada-from-accounts"
	u.exits(0, "create", "counts", "--query", deptCounts)
	u.exits(0, "create", `"<b>staff</b>"`, "--query", "SELECT sum(n) FROM counts")
	u.exits(0, "create", "badges", "--query", "SELECT name::int FROM emp WHERE deptno = 30")
	_, url := u.listen()
	u.db.Exec("INSERT INTO emp (deptno, name) VALUES (30, $1)", rowData)
	awaitAnswer(t, url, "22P02")
	mentions(t, u.exits(0, "status"), rowData)
	omits(t, request(t, "GET", url+"/metrics"), rowData)

	// A summary is paused once the page has loaded, so only its script can show that.
	server, err := neturl.Parse(url)
	must(t, err)
	var loads atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" && loads.Add(1) == 2 {
			if result, err := u.Call(r.Context(), "", "pause", "counts"); err != nil || result.Code != 0 {
				t.Errorf("pause: %v %s", err, result.Stderr)
			}
		}
		httputil.NewSingleHostReverseProxy(server).ServeHTTP(w, r)
	}))
	defer proxy.Close()

	dom, console := browse(t, proxy.URL)
	mentions(t, dom, "1 stalled", "1 paused", "1 failing", "invalid_text_representation", "Group by emp.deptno", `<h2>public."&lt;b&gt;staff&lt;/b&gt;"</h2>`, `role="alert" hidden`)
	omits(t, dom, rowData, "http:", "https:")
	for part, want := range map[string]int{`class="node `: 4, `class="edge"`: 3, "<polyline": 3, `class="plan"`: 3} {
		if got := strings.Count(dom, part); got != want {
			t.Errorf("the page has %s %d times, not %d", part, got, want)
		}
	}
	// The source, the summaries over it and the summary over one of those stand in three columns.
	for name, column := range map[string]int{"public.emp": 0, "public.counts": 1, `public."&lt;b`: 2} {
		if !regexp.MustCompile(fmt.Sprintf(`translate\(%d \d+\)">\s*<title>%s`, 366*column, name)).MatchString(dom) {
			t.Errorf("%s is not in column %d", name, column)
		}
	}
	if console != "" {
		t.Errorf("the browser complained:\n%s", console)
	}
}
