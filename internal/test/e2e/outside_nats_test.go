package e2e

import (
	"reflect"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/summaryctl/summaryctl/internal/stream"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

func operatorOf(t *testing.T, url string) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	return js
}

func streamsOf(t *testing.T, js jetstream.JetStream) (all []*jetstream.StreamInfo) {
	t.Helper()
	list := js.ListStreams(t.Context())
	for info := range list.Info() {
		all = append(all, info)
	}
	if list.Err() != nil {
		t.Fatal(list.Err())
	}
	return all
}

func makeStream(t *testing.T, js jetstream.JetStream, name string, change func(*jetstream.StreamConfig)) jetstream.StreamConfig {
	t.Helper()
	config := stream.Config(name, stream.Options{MaxBytes: 16 << 20})
	change(&config)
	made, err := js.CreateStream(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	config = made.CachedInfo().Config
	config.Metadata = nil // the server's own notes differ from one call to the next
	return config
}

func awaitLogged(t *testing.T, run *product.Process, text string) {
	t.Helper()
	testenv.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(run.Log(), text) })
}

func TestWorkSpreadsOverProcessesWithStandbys(t *testing.T) {
	t.Parallel()
	s := newTills(t)
	s.setenv("SUMMARYCTL_NATS_URL=" + testenv.NATS(t).URL)
	s.create("first", tillTotals)
	s.create("second", tillTotals)
	assertStuck := func(name string) {
		t.Helper()
		s.assertFails(1, []string{"wait", name, "--timeout", "1s"}, "public."+name)
	}

	consumer := s.startRun("--only", "consumer", "--summary", "first")
	s.sell()
	assertStuck("first")
	producer := s.startRun("--only", "producer")
	s.assertCurrent(s.source, "first")
	assertStuck("second")

	awaitLogged(t, s.startRun("--only", "producer"), "standing by")
	s.startRun("--only", "consumer", "--summary", "first", "second")
	s.assertCurrent(s.source, "second")
	if holders := s.source.Value("SELECT count(DISTINCT holder) FROM summaryctl_private.positions"); holders != "2" {
		t.Errorf("%s processes consume, want one for each summary", holders)
	}
	for _, lost := range []*product.Process{consumer, producer} {
		lost.Kill()
		s.sell()
		s.assertCurrent(s.source, "first")
		s.assertCurrent(s.source, "second")
	}
}

// The two databases give their sources and summaries the same numbers.
func TestTwoDatabasesShareOneNATS(t *testing.T) {
	t.Parallel()
	for name, streams := range map[string]int{"a stream each": 2, "one stream": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := testenv.NATS(t).URL
			js := operatorOf(t, url)
			if streams == 1 {
				makeStream(t, js, stream.SharedName, func(*jetstream.StreamConfig) {})
			}
			both := []tills{newTills(t), newTills(t)}
			for _, s := range both {
				s.create("totals", tillTotals)
				s.startRun("--nats-url", url, "--nats-max-bytes", "16MiB")
			}
			for range 3 {
				for _, s := range both {
					s.sell()
				}
				for _, s := range both {
					s.assertCurrent(s.source, "totals")
				}
			}
			found := streamsOf(t, js)
			if len(found) != streams || found[0].Config.MaxBytes != 16<<20 || both[0].status()[0].Rebuilds+both[1].status()[0].Rebuilds > 0 {
				t.Errorf("want %d streams of 16 MiB and no rebuild; got %d, the first %+v", streams, len(found), found[0].Config)
			}
		})
	}
}

func TestSharedStreamThatAppearsLaterPartsNobody(t *testing.T) {
	t.Parallel()
	s, url := newTills(t), testenv.NATS(t).URL
	s.create("early", tillTotals)
	s.startRun("--nats-url", url)
	s.sell()
	s.wait()
	makeStream(t, operatorOf(t, url), stream.SharedName, func(*jetstream.StreamConfig) {})
	s.create("late", tillTotals)
	s.sell()
	s.assertCurrent(s.source, "late")
}

func TestOperatorsStreamIsCheckedAndNeverAltered(t *testing.T) {
	t.Parallel()
	s, url := newTills(t), testenv.NATS(t).URL
	js := operatorOf(t, url)
	s.create("totals", tillTotals)
	made := map[string]jetstream.StreamConfig{}
	for name, unfit := range map[string]struct {
		change func(*jetstream.StreamConfig)
		says   string
	}{
		"elsewhere": {func(c *jetstream.StreamConfig) { c.Subjects = []string{"orders.>"} }, "lacks the subject summaryctl.elsewhere.>"},
		"queue":     {func(c *jetstream.StreamConfig) { c.Retention = jetstream.WorkQueuePolicy }, "needs limits"},
		"kept":      {func(c *jetstream.StreamConfig) { c.DenyPurge = true }, "denies purging"},
		"mute":      {func(c *jetstream.StreamConfig) { c.NoAck = true }, "does not acknowledge"},
		"narrow":    {func(c *jetstream.StreamConfig) { c.MaxMsgSize = 1000 }, "max_msg_size"},
	} {
		made[name] = makeStream(t, js, name, unfit.change)
		s.assertFails(1, []string{"run", "--nats-url", url, "--nats-stream", name}, "the stream "+name, unfit.says)
	}

	made["modest"] = makeStream(t, js, "modest", func(c *jetstream.StreamConfig) { c.MaxMsgSize, c.Storage = 16<<10, jetstream.MemoryStorage })
	s.startRun("--nats-url", url, "--nats-stream", "modest", "--nats-max-bytes", "1GiB", "--nats-replicas", "3")
	s.source.Exec("INSERT INTO receipt SELECT i % 4, i FROM generate_series(1, 5000) i")
	s.assertCurrent(s.source, "totals")
	for _, info := range streamsOf(t, js) {
		if info.Config.Metadata = nil; !reflect.DeepEqual(info.Config, made[info.Config.Name]) {
			t.Errorf("the stream is now %+v, and was %+v", info.Config, made[info.Config.Name])
		}
		if info.Config.Name == "modest" && info.State.LastSeq < 5 {
			t.Errorf("the stream carried %d messages, too few for the batch in parts of 16 kB", info.State.LastSeq)
		}
	}
}
