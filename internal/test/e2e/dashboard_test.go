package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/child"
	"github.com/summaryctl/summaryctl/internal/test/testenv/subscriber"
)

// browser is one page of headless Chromium, driven through the pipes of its debugging protocol.
type browser struct {
	*ledger
	requests *os.File
	answers  *bufio.Reader
	session  string
	calls    int
}

func (l *ledger) openBrowser(url string) *browser {
	program, _ := exec.LookPath("chromium-browser") // otherwise it has its other name
	// The resolver's rules keep it from asking for anything but loopback.
	cmd := exec.Command(cmp.Or(program, "chromium"), "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+l.Dir+"/browser", "--remote-debugging-pipe")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	theirIn, requests, err := os.Pipe()
	l.succeed(err)
	answers, theirOut, err := os.Pipe()
	l.succeed(err)
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	l.succeed(cmd.Start())
	l.succeed(cmp.Or(theirIn.Close(), theirOut.Close()))
	l.t.Cleanup(func() { l.succeed(cmp.Or(requests.Close(), cmd.Wait(), answers.Close())) }) // it exits when its pipe closes

	b := &browser{ledger: l, requests: requests, answers: bufio.NewReader(answers)}
	target := b.ask("Target.createTarget", map[string]any{"url": url}).TargetID
	b.session = b.ask("Target.attachToTarget", map[string]any{"targetId": target, "flatten": true}).SessionID
	return b
}

type browserResult struct {
	TargetID, SessionID string
	Result              struct{ Value any }
}

func (b *browser) ask(method string, params map[string]any) browserResult {
	b.calls++
	request, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  any    `json:"params"`
		Session string `json:"sessionId,omitempty"`
	}{b.calls, method, params, b.session})
	b.succeed(err)
	_, err = b.requests.Write(append(request, 0))
	for b.succeed(err); ; {
		text, err := b.answers.ReadBytes(0)
		b.succeed(err)
		var answer struct {
			ID     int
			Result browserResult
		}
		if b.succeed(json.Unmarshal(text[:len(text)-1], &answer)); answer.ID == b.calls {
			return answer.Result
		}
	}
}

// shows waits until the text of the elements that a selector finds is as wanted.
func (b *browser) shows(selector, want string) {
	b.t.Helper()
	script := "[...document.querySelectorAll('" + selector + "')].map((e) => e.textContent).join(' ')"
	testenv.Eventually(b.t, selector+" to show "+want, func() bool {
		return b.ask("Runtime.evaluate", map[string]any{"expression": script}).Result.Value == want
	})
}

func TestTheDashboardFollowsItsTenantAcrossARestart(t *testing.T) {
	t.Parallel()
	l, pagePort, feedPort := emptyLedger(t, testenv.Postgres(t)), unusedPort(t), unusedPort(t)
	l.Exec(checkoutText(t, "examples/metering/schema.sql"))
	l.call("apply", checkoutPath(t, "examples/metering/summaries"))
	l.call("apply", checkoutPath(t, "examples/metering/dashboard/summaries"))
	l.expectText(l.expectExit(2, "run", "--feed-listen", feedPort), "feed.secret")
	l.Env = append(l.Env, "SUMMARYCTL_FEED_SECRET="+strings.Repeat("s", 32), "SUMMARYCTL_FEED_LISTEN="+feedPort, "SUMMARYCTL_FEED_ORIGINS=http://127.0.0.1:"+pagePort)
	run := l.startRun()

	application := l.Binary
	var err error
	application.Path, err = subscriber.BuildExample(t.TempDir(), "metering/dashboard")
	l.succeed(err)
	serving, err := child.Start(application.Command(t.Context(), "-listen", "127.0.0.1:"+pagePort, "-feeds", "http://127.0.0.1:"+feedPort), l.Dir+"/page.log", syscall.SIGKILL)
	l.succeed(err)
	defer serving.Kill()
	testenv.Eventually(t, "the page", func() bool {
		response, err := subscriber.Client.Head("http://127.0.0.1:" + pagePort)
		return err == nil && response.Body.Close() == nil
	})

	page := l.openBrowser("http://127.0.0.1:" + pagePort)
	report := func(tenant int, user, units string) {
		l.Exec("INSERT INTO readings (tenant, meter, day, report) VALUES ($1, 'requests', '2026-02-24', jsonb_build_object('user', $2::text, 'units', $3::text))", tenant, user, units)
	}
	page.shows("#state, #tenant, #usage", "Tenant 7 Live $1.68")
	const markup = "<img src=x><b>Ann</b>"
	report(8, "a stranger", "999")
	report(7, markup, "100")
	report(7, "Bob", "50")
	page.shows("#usage, #leaders .name, #chart li:last-child .units", "$3.18 "+markup+" Bob 150")
	page.shows("main img, main b", "")

	run.Kill()
	page.shows("#state", "Disconnected; trying again")
	report(7, "Bob", "9007199254740993")
	l.startRun()
	page.shows("#state, #usage, #leaders .name", "Live $90,071,992,547,413.11 Bob "+markup)
	report(7, "Bob", "many")
	page.shows("#state", "On hold: a reading is not valid")
}
