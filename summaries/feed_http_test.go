package summaries_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/natsd"
	"github.com/summaryctl/summaryctl/internal/test/testenv/subscriber"
	"github.com/summaryctl/summaryctl/summaries"
)

const feedSecret = "thirty-two bytes and a few more of secret"

type claims = jwt.MapClaims

// serveFeeds starts run, and returns the URL to which a summary's name is added.
func (f *fixture) serveFeeds(o summaries.FeedOptions) string {
	var err error
	o.Listen, err = natsd.FreeAddress()
	f.must(err)
	o.Secret = feedSecret
	f.feeds = o
	f.run()
	testenv.Eventually(f.t, "the port", func() bool { return strings.Contains(f.log.String(), "serving feeds") })
	return "http://" + o.Listen + "/feeds/"
}

func (f *fixture) sign(c claims) string {
	if _, has := c["exp"]; !has {
		c["exp"] = time.Now().Add(time.Hour).Unix()
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, c).SignedString([]byte(feedSecret))
	f.must(err)
	return token
}

func (f *fixture) get(ctx context.Context, url string, header ...string) *http.Response {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	f.must(err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := subscriber.Client.Do(request)
	f.must(err)
	f.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func (f *fixture) awaitCopy(c *subscriber.Copy, query string, resets int) {
	f.t.Helper()
	f.wait()
	testenv.Eventually(f.t, "a subscriber to equal "+query, func() bool {
		diff, err := c.Diff(f.t.Context(), f.AdminURL, query)
		f.must(err)
		return diff == ""
	})
	if got := c.State().Resets; got != resets {
		f.t.Fatalf("the subscriber to %s has had %d resets", query, got)
	}
}

func TestEachWrongTokenIsRefused(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, usageTable), t.Context()
	f.createBill(usageBill)
	f.Exec(`SELECT summaryctl.define(name, 'SELECT sum(n) FROM usage', feed => name <> 'unfed') FROM unnest('{plain, secured, unfed}'::text[]) name;
		ALTER TABLE secured ENABLE ROW LEVEL SECURITY`)
	url := f.serveFeeds(summaries.FeedOptions{Origins: []string{"https://app.example"}})
	hour := time.Now().Add(time.Hour).Unix()
	signedBy := func(method jwt.SigningMethod, key any, c claims) string {
		token, err := jwt.NewWithClaims(method, c).SignedString(key)
		f.must(err)
		return token
	}
	whole := claims{"summary": "public.bill", "all": true, "exp": hour}
	bill := func(name string, value any) string { return f.sign(claims{"summary": "public.bill", name: value}) }
	for _, c := range []struct {
		what, name, token string
		status            int
	}{
		{"none", "public.bill", "", 401},
		{"no JWT", "public.bill", "nonsense", 401},
		{"another secret", "public.bill", signedBy(jwt.SigningMethodHS256, []byte(feedSecret+"!"), whole), 401},
		{"another method", "public.bill", signedBy(jwt.SigningMethodHS512, []byte(feedSecret), whole), 401},
		{"no signature", "public.bill", signedBy(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, whole), 401},
		{"no exp", "public.bill", signedBy(jwt.SigningMethodHS256, []byte(feedSecret), claims{"summary": "public.bill", "all": true}), 401},
		{"expired", "public.bill", f.sign(claims{"summary": "public.bill", "all": true, "exp": 1}), 401},
		{"another summary", "public.plain", f.sign(whole), 403},
		{"no summary", "public.plain", f.sign(claims{"all": true}), 403},
		{"no schema", "bill", f.sign(claims{"summary": "bill", "all": true}), 404},
		{"neither key nor all", "public.bill", bill("sub", "1"), 403},
		{"all is false", "public.bill", bill("all", false), 403},
		{"all is text", "public.bill", bill("all", "true"), 403},
		{"a number as key", "public.bill", bill("key", 1), 403},
		{"null as key", "public.bill", f.sign(claims{"summary": "public.bill", "key": nil, "all": true}), 403},
		{"an empty key", "public.bill", bill("key", ""), 403},
		{"a key of another type", "public.bill", bill("key", "1 OR true"), 403},
		{"a key where there is none", "public.plain", f.sign(claims{"summary": "public.plain", "key": "1"}), 403},
		{"policies", "public.secured", f.sign(claims{"summary": "public.secured"}), 403},
		{"no feed", "public.unfed", f.sign(claims{"summary": "public.unfed"}), 404},
		{"a source", "public.usage", f.sign(claims{"summary": "public.usage", "all": true}), 404},
		{"a bad cursor", "public.bill", bill("key", "1") + "&from=soon", 400},
		{"a key", "public.bill", bill("key", "1"), 200},
		{"all past policies", "public.secured", f.sign(claims{"summary": "public.secured", "all": true}), 200},
		{"no key and no policy", "public.plain", f.sign(claims{"summary": "public.plain"}), 200},
	} {
		if response := f.get(ctx, url+c.name+"?token="+c.token); response.StatusCode != c.status {
			t.Errorf("%s: %s, not %d", c.what, response.Status, c.status)
		}
		if c.token != "" && strings.Contains(f.log.String(), c.token) {
			t.Errorf("%s: the token is in the log", c.what)
		}
	}
	for origin, allowed := range map[string]string{"https://app.example": "https://app.example", "https://other.example": ""} {
		response := f.get(ctx, url+"public.bill", "Authorization", "Bearer "+f.sign(whole), "Origin", origin)
		if got := response.Header.Get("Access-Control-Allow-Origin"); got != allowed || response.StatusCode != 200 {
			t.Errorf("%s gets %s, and allows %q", origin, response.Status, got)
		}
	}

	// An open stream ends at exp, and once its token is no longer enough.
	expiring := f.get(ctx, url+"public.bill?token="+f.sign(claims{"summary": "public.bill", "key": "1", "exp": time.Now().Unix() + 3}))
	outgrown := f.get(ctx, url+"public.plain?token="+f.sign(claims{"summary": "public.plain"}))
	f.Exec("ALTER TABLE plain ENABLE ROW LEVEL SECURITY; INSERT INTO usage VALUES (2, 1, 77000, 1); SELECT summaryctl.refresh('plain')")
	for why, response := range map[string]*http.Response{"has expired": expiring, "has a key or policies": outgrown} {
		if text, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(text), why) || strings.Contains(string(text), `"77`) {
			t.Errorf("a stream did not end because it %s: %v\n%s", why, err, text)
		}
	}
}

func TestSubscribersOverHTTPGoAtTheirOwnPace(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, usageTable), t.Context()
	const wide = "SELECT org, month, sum(n / per) AS n, repeat('x', CASE WHEN month > 9 THEN 20000 ELSE 0 END) AS pad FROM usage GROUP BY 1, 2"
	f.createBill(wide)
	url := f.serveFeeds(summaries.FeedOptions{MaxSubscribers: 3}) + "public.bill?token="
	of := func(key string) string { return url + f.sign(claims{"summary": "public.bill", "key": key}) }
	var one, two, slow subscriber.Copy
	first, leave := context.WithCancel(ctx)
	left := make(chan error, 1)
	go func() { left <- one.ReadHTTP(first, of("1")) }()
	go func() { _ = two.ReadHTTP(ctx, of("2")) }() // a refusal leaves the copy unequal
	unread := f.get(ctx, url+f.sign(claims{"summary": "public.bill", "all": true}))
	keyed := func(resets int) {
		t.Helper()
		f.awaitCopy(&one, "SELECT * FROM bill WHERE org = 1", resets)
		f.awaitCopy(&two, "SELECT * FROM bill WHERE org = 2", resets)
	}
	keyed(1)
	if refused := f.get(ctx, of("3")); refused.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("past the limit: %s", refused.Status)
	}
	// The one that does not read falls further behind than its connection and the hub hold.
	for round := range 3 {
		f.Exec(fmt.Sprintf("INSERT INTO usage SELECT 3, g, %d, 1 FROM generate_series(10, 150) g; UPDATE usage SET org = 3 - org, n = n + 1 WHERE org < 3", round+1))
		keyed(1)
	}
	go func() { _ = slow.ReadResponse(unread) }()
	f.awaitCopy(&slow, "TABLE bill", 1)

	leave()
	f.must(<-left)
	f.Exec("DELETE FROM usage WHERE month > 9 OR month = 1; INSERT INTO usage VALUES (2, 2, 0, 0)")
	testenv.Eventually(t, "a subscriber to learn that its key is held", func() bool { return len(two.State().Held) == 1 })
	f.Exec("UPDATE usage SET per = 1")
	testenv.Eventually(t, "it to learn that it has healed", func() bool { return len(two.State().Held) == 0 })
	go func() { _ = one.ReadHTTP(ctx, of("1")) }()
	keyed(1)
	f.createBill(usageBill)
	keyed(2)
	f.awaitCopy(&slow, "TABLE bill", 2)
}
