package main

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/summaryctl/summaryctl/internal/feed/sse"
	"github.com/summaryctl/summaryctl/internal/test/testenv/natsd"
	"github.com/summaryctl/summaryctl/internal/test/testenv/subscriber"
)

// Some summaries have a feed, with a subscriber on each route. It must find its invariant at every commit, keep up after
// each fault, and equal the table at the end.
const (
	feedSecret  = "a secret that only the chaos run has"
	streamName  = "bank"
	feedsStream = streamName + "_feeds"
)

// followed is what three subscribers ask for.
type followed struct {
	name, key string
	// The columns, which are summed, and what they come to at every commit.
	sums map[string]int64
}

var (
	wholeBank   = map[string]int64{"balance": accounts * opening, "accounts": accounts}
	oneLot      = map[string]int64{"opened": accounts / lots * opening, "accounts": accounts / lots}
	allFollowed = []followed{
		{"region_totals", "", wholeBank}, {"ranking", "", wholeBank}, {"daily", "", map[string]int64{"cents": 0}}, {"lots", "0", oneLot},
	}
)

func feedFlag(name string) string {
	return "--feed=" + strconv.FormatBool(slices.ContainsFunc(allFollowed, func(f followed) bool { return f.name == name }))
}

func sum(state subscriber.State, column string) *big.Rat {
	total := new(big.Rat)
	state.Each(func(row subscriber.Row) {
		if value, ok := new(big.Rat).SetString(*row[column]); ok {
			total.Add(total, value)
		}
	})
	return total
}

func (f followed) check(state subscriber.State) error {
	for column, want := range f.sums {
		if got := sum(state, column); got.Cmp(big.NewRat(want, 1)) != 0 {
			return fmt.Errorf("at %s, its %s add up to %s", state.Cursor, column, got.FloatString(2))
		}
	}
	return nil
}

// follower is one subscriber.
type follower struct {
	followed
	route  string
	copy   subscriber.Copy
	resets int // those that a fault has explained
	stop   func()
	ended  chan error
}

func (f *follower) String() string { return fmt.Sprintf("the subscriber to %s by %s", f.name, f.route) }

// feeds is the ports on which run serves feeds, and their subscribers.
type feeds struct {
	http      []string // for each run
	nats      string
	client    string // the example that reads NATS
	followers []*follower
}

func (w *world) openFeeds(runs int) (err error) {
	w.ctl.Env = append(w.ctl.Env, "SUMMARYCTL_FEED_SECRET="+feedSecret, "SUMMARYCTL_FEED_NATS_TOKEN=reader")
	w.feeds.http = make([]string, runs)
	for i := range w.feeds.http {
		if w.feeds.http[i], err = natsd.FreeAddress(); err != nil {
			return err
		}
	}
	if w.feeds.nats, err = natsd.FreeAddress(); err == nil {
		w.feeds.client, err = subscriber.BuildExample(w.dir, "nats_feed")
	}
	return err
}

// feedFlags keeps each log small, so that it is trimmed all the time.
func (w *world) feedFlags(run int) []string {
	flags := []string{"--nats-stream", streamName, "--feed-max-bytes", "2MiB", "--feed-listen", w.feeds.http[run]}
	if w.embedded {
		return append(flags, "--feed-nats-listen", w.feeds.nats)
	}
	return flags
}

// follow starts the subscribers of some routes, in place of any that they have.
func (w *world) follow(routes ...string) {
	w.unfollow(routes...)
	for _, route := range routes {
		for _, what := range allFollowed {
			f := &follower{followed: what, route: route, resets: 1, ended: make(chan error, 1)}
			f.copy.Check = what.check
			ctx, cancel := context.WithCancel(context.Background())
			var running sync.WaitGroup
			read := w.reader(ctx, f)
			running.Go(func() { f.ended <- read() })
			f.stop, w.feeds.followers = func() { cancel(); running.Wait() }, append(w.feeds.followers, f)
		}
	}
}

func (w *world) unfollow(routes ...string) {
	w.feeds.followers = slices.DeleteFunc(w.feeds.followers, func(f *follower) bool {
		if slices.Contains(routes, f.route) {
			f.stop()
		}
		return slices.Contains(routes, f.route)
	})
}

var allRoutes = []string{"watch", "HTTP", "NATS"}

func (w *world) reader(ctx context.Context, f *follower) func() error {
	grant, key := sse.Grant{Summary: "public." + f.name, All: true, Expires: time.Now().Add(24 * time.Hour)}, []string{}
	if f.key != "" {
		grant.Key, key = &f.key, []string{"--key", f.key}
	}
	var cmd *exec.Cmd
	switch f.route {
	case "watch":
		cmd = w.ctl.Command(ctx, w.withTarget(append([]string{"watch", f.name, "--json"}, key...)...)...)
	case "NATS":
		url := "nats://reader@" + w.feeds.nats
		if !w.embedded {
			url = w.natsURLs()
		}
		cmd = exec.CommandContext(ctx, w.feeds.client, append([]string{url, feedsStream + "." + owner + ".public." + f.name}, key[len(key)/2:]...)...)
	default:
		token, err := grant.Sign(feedSecret)
		var urls []string
		for _, address := range w.feeds.http {
			urls = append(urls, "http://"+address+"/feeds/"+grant.Summary+"?token="+token)
		}
		return func() error { return errors.Join(err, f.copy.ReadHTTP(ctx, urls...)) }
	}
	return func() error { return f.copy.ReadProgram(cmd) }
}

// startsAnotherHistory matches the faults after which a subscriber may get a reset.
var startsAnotherHistory = regexp.MustCompile(`restored|switchover|replace`)

// checkFollowers waits until each subscriber has what its table has now, and knows whether its key is held.
func (w *world) checkFollowers(ctx context.Context, fault string) error {
	for _, f := range w.feeds.followers {
		var now int64
		if err := queryRow(ctx, w.homeOf(f.name).url(), "SELECT COALESCE(sum(touches), 0)::bigint FROM ("+f.query()+") q", &now); err != nil {
			return err
		}
		held := f.key == strconv.Itoa(w.badLot)
		err := w.awaitFollower(ctx, f, func(state subscriber.State) (string, error) {
			// After a restore it may be ahead of the table, until it has its reset.
			if state.Commits > 0 && sum(state, "touches").Cmp(big.NewRat(now, 1)) >= 0 && held == (len(state.Held) > 0) {
				return "", nil
			}
			return fmt.Sprintf("it has %s touches of %d, and %d held keys", sum(state, "touches").FloatString(0), now, len(state.Held)), nil
		})
		if err != nil {
			return err
		}
		resets := f.copy.State().Resets
		if startsAnotherHistory.MatchString(fault) {
			f.resets = resets + 2 // one may be on its way, and another comes when run has recovered
		} else if resets > f.resets && f.route != "NATS" {
			return fmt.Errorf("%s has had a reset that nothing explains", f)
		} else {
			f.resets = resets
		}
	}
	return nil
}

func (f followed) query() string {
	if f.key != "" {
		return "SELECT * FROM " + f.name + " WHERE lot = " + f.key
	}
	return "TABLE " + f.name
}

func (w *world) homeOf(name string) *postgres {
	if at := slices.IndexFunc(w.summaries, func(s summary) bool { return s.name == name }); at >= 0 {
		return w.home(w.summaries[at])
	}
	return &w.source
}

func (w *world) awaitFollower(ctx context.Context, f *follower, lacks func(subscriber.State) (string, error)) error {
	for deadline := time.Now().Add(w.patience); ; {
		state := f.copy.State()
		lack, err := lacks(state)
		select {
		case ended := <-f.ended:
			err = errors.Join(errors.New("it has ended"), ended)
		default:
		}
		if err = errors.Join(err, state.Err); err == nil && lack != "" && time.Now().After(deadline) {
			err = fmt.Errorf("after %s, %s", w.patience, lack)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f, err)
		} else if lack == "" {
			return nil
		} else if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

// compareFollowers needs tables that no longer change.
func (w *world) compareFollowers(ctx context.Context, r *report) error {
	for _, f := range w.feeds.followers {
		if err := w.awaitFollower(ctx, f, func(subscriber.State) (string, error) { return f.copy.Diff(ctx, w.homeOf(f.name).url(), f.query()) }); err != nil {
			return err
		}
		state := f.copy.State()
		r.followers, r.feedCommits, r.feedResets = r.followers+1, r.feedCommits+state.Commits, r.feedResets+state.Resets
	}
	return nil
}

func (w *world) feedFaults() []fault {
	return []fault{
		{"stream of feeds deleted", outsideStream, func(ctx context.Context) error { return w.nats.DeleteStream(ctx, feedsStream) }},
		{"stream of feeds purged", outsideStream, func(ctx context.Context) error { return w.nats.PurgeStream(ctx, feedsStream) }},
		{"refresh from SQL", anyStream, func(ctx context.Context) error { return w.migrate(ctx, "SELECT summaryctl.refresh('region_totals')") }},
	}
}
