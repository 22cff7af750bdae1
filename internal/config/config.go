// Package config reads the settings from flags, SUMMARYCTL_* variables and summaryctl.yaml, in that order.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/summaries"
)

// DefaultTarget is the name of the target that --target-url gives.
const DefaultTarget = "default"

// Keys lists every setting. Its flag, if it has one, has dashes for the dots and underscores.
var Keys = []string{
	"database_url", "target_url", "targets", "data_dir", "listen", "only", "summary", "poll_interval", "budget", "connections", "log.format", "log.level",
	"outbox.max_bytes", "recursion.max_rows", "exceptions.tries", "exceptions.delay", "exceptions.max_held_keys",
	"nats.url", "nats.stream", "nats.credentials", "nats.token",
	"nats.ca_file", "nats.cert_file", "nats.key_file", "nats.replicas", "nats.max_bytes",
	"feed.max_bytes", "feed.max_age", "feed.listen", "feed.secret", "feed.origins", "feed.max_subscribers", "feed.nats_listen", "feed.nats_token",
}

// Settings are the settings of one invocation.
type Settings struct {
	DatabaseURL string
	Targets     map[string]string
	// Target is where new summaries go unless they say otherwise.
	Target   string
	Listen   string
	JSONLogs bool
	LogLevel slog.Level
	Run      summaries.RunOptions
	// Unknown lists the SUMMARYCTL_* variables that mean nothing.
	Unknown []string
}

func variable(key string) string {
	return "SUMMARYCTL_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// Load reads the settings. The file is the one that --config or SUMMARYCTL_CONFIG names, or else any
// summaryctl.yaml in the working directory.
func Load(flags *pflag.FlagSet) (Settings, error) {
	r := reader{Viper: viper.New()}
	file, _ := flags.GetString("config") // every command has it
	if err := r.readFile(cmp.Or(file, os.Getenv("SUMMARYCTL_CONFIG"))); err != nil {
		return Settings{}, err
	}
	for _, key := range Keys {
		r.fail(r.BindEnv(key, variable(key)))
		if flag := flags.Lookup(strings.NewReplacer(".", "-", "_", "-").Replace(key)); flag != nil && flag.Changed {
			r.fail(r.BindPFlag(key, flag))
		}
	}
	s := Settings{
		DatabaseURL: cmp.Or(r.GetString("database_url"), os.Getenv("DATABASE_URL")), Targets: r.targets(), Listen: r.address("listen"),
		JSONLogs: r.oneOf("log.format", "text", "json") == "json", Unknown: unknownVariables(),
		Run: summaries.RunOptions{
			DataDir: r.GetString("data_dir"), Only: r.oneOf("only", "producer", "consumer"), Summaries: r.GetStringSlice("summary"),
			PollInterval: r.duration("poll_interval"), OutboxMaxBytes: r.bytes("outbox.max_bytes"), Connections: r.count("connections"),
			RecursionMaxRows: int64(r.count("recursion.max_rows")), Budget: r.cores("budget"), Tries: r.count("exceptions.tries"), RetryDelay: r.duration("exceptions.delay"),
			MaxHeldKeys: r.count("exceptions.max_held_keys"),
			Feeds: summaries.FeedOptions{
				MaxBytes: r.bytes("feed.max_bytes"), MaxAge: r.duration("feed.max_age"), Listen: r.address("feed.listen"), Secret: r.GetString("feed.secret"),
				Origins: r.origins("feed.origins"), MaxSubscribers: r.count("feed.max_subscribers"),
				NATSListen: r.address("feed.nats_listen"), NATSToken: r.GetString("feed.nats_token"),
			},
			NATS: summaries.NATSOptions{
				URL: r.GetString("nats.url"), Stream: r.GetString("nats.stream"), Credentials: r.GetString("nats.credentials"), Token: r.GetString("nats.token"),
				CAFile: r.GetString("nats.ca_file"), CertFile: r.GetString("nats.cert_file"), KeyFile: r.GetString("nats.key_file"),
				Replicas: r.count("nats.replicas"), MaxBytes: r.bytes("nats.max_bytes"),
			},
		},
	}
	r.fail(s.LogLevel.UnmarshalText([]byte(cmp.Or(r.oneOf("log.level", "debug", "info", "warn", "error"), "info"))))
	if url := r.GetString("target_url"); url != "" {
		s.Targets[DefaultTarget], s.Target = url, DefaultTarget
	}
	if !regexp.MustCompile(`^[A-Za-z0-9_-]{0,200}$`).MatchString(s.Run.NATS.Stream) {
		r.bad("nats.stream", "a name of letters, digits, _ and -")
	}
	return s, r.err
}

// unknownVariables leaves out those that Kubernetes sets for a service named summaryctl.
func unknownVariables() []string {
	var unknown []string
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		ours := regexp.MustCompile(`^SUMMARYCTL_(CONFIG$|PORT|SERVICE_)`).MatchString(name) || slices.ContainsFunc(Keys, func(key string) bool { return variable(key) == name })
		if strings.HasPrefix(name, "SUMMARYCTL_") && !ours {
			unknown = append(unknown, name)
		}
	}
	return unknown
}

// reader keeps the first error, so that each setting reads as one expression.
type reader struct {
	*viper.Viper
	err error
}

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }

func (r *reader) bad(key, want string) {
	r.fail(fmt.Errorf("the setting %s (%s) is %q; it takes %s", key, variable(key), r.GetString(key), want))
}

func (r *reader) readFile(path string) error {
	if path == "" {
		entries, _ := os.ReadDir(".") // a folder that cannot be listed has no settings
		at := slices.IndexFunc(entries, func(e fs.DirEntry) bool {
			return strings.EqualFold(e.Name(), "summaryctl.yaml") || strings.EqualFold(e.Name(), "summaryctl.yml")
		})
		if at < 0 {
			return nil
		}
		path = entries[at].Name()
	}
	text, err := definitions.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read the settings: %w", err)
	}
	if at := regexp.MustCompile(`(?m)^ *\t\s*[^\s#]`).FindStringIndex(text); at != nil {
		return fmt.Errorf("%s: line %d is indented with a tab, which YAML does not allow; use spaces", path, strings.Count(text[:at[0]], "\n")+1)
	}
	r.SetConfigType("yaml")
	if err := r.ReadConfig(strings.NewReader(text)); err != nil {
		// The parser may quote the text, and the text may hold a password.
		return fmt.Errorf("%s is not valid YAML of the form key: value; check %s", path, cmp.Or(regexp.MustCompile(`line \d+`).FindString(err.Error()), "its start"))
	}
	for _, key := range slices.Sorted(slices.Values(r.AllKeys())) {
		section := r.Get(key) == nil && slices.ContainsFunc(Keys, func(known string) bool { return strings.HasPrefix(known, key+".") })
		if !slices.Contains(Keys, key) && !section {
			// Escaping reveals a character that only looks like the right one.
			return fmt.Errorf("%s: the setting %s is unknown; the settings are %s", path, strings.Trim(strconv.QuoteToASCII(key), `"`), strings.Join(Keys, ", "))
		}
		if _, list := r.Get(key).([]any); list && key != "targets" && key != "summary" && key != "feed.origins" {
			return fmt.Errorf("%s: the setting %s is a list, and takes a single value", path, key)
		}
	}
	return nil
}

func (r *reader) oneOf(key string, allowed ...string) string {
	value := strings.ToLower(r.GetString(key))
	if value != "" && !slices.Contains(allowed, value) {
		r.bad(key, "one of "+strings.Join(allowed, ", "))
		return ""
	}
	return value
}

func positive[T int | int64 | float64 | time.Duration](r *reader, key, want string, parse func(string) (T, error)) T {
	if r.GetString(key) == "" {
		return 0
	}
	value, err := parse(r.GetString(key))
	if valid := err == nil && value > 0; !valid {
		r.bad(key, want)
	}
	return value
}

func (r *reader) count(key string) int {
	return positive(r, key, "a whole number above zero", strconv.Atoi)
}

func (r *reader) cores(key string) float64 {
	return positive(r, key, "a number of cores above zero, such as 0.5", func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
}

func (r *reader) duration(key string) time.Duration {
	return positive(r, key, "a duration with its unit, such as 500ms or 5m", time.ParseDuration)
}

func (r *reader) bytes(key string) int64 {
	return positive(r, key, "a size such as 512MB or 4GiB", func(text string) (int64, error) {
		size, err := humanize.ParseBytes(text)
		return int64(size), err
	})
}

// address returns a host and a port. A bare port means loopback.
func (r *reader) address(key string) string {
	address := r.GetString(key)
	if address == "" {
		return ""
	}
	if !strings.Contains(address, ":") {
		address = "127.0.0.1:" + address
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		r.bad(key, "a port such as 9477, which means loopback, or a host and a port such as 0.0.0.0:9477")
	}
	return address
}

// origins returns a list of web origins, which one text separates by commas or spaces.
func (r *reader) origins(key string) (origins []string) {
	for _, origin := range strings.FieldsFunc(strings.Join(r.GetStringSlice(key), ","), func(c rune) bool { return c == ',' || c == ' ' }) {
		if origin = strings.TrimSuffix(origin, "/"); !regexp.MustCompile(`^(\*|[A-Za-z][\w+.-]*://[^/?#@]+)$`).MatchString(origin) {
			r.fail(fmt.Errorf("the setting %s (%s) has %q; it takes origins such as https://app.example.com, or *", key, variable(key), origin))
		}
		origins = append(origins, origin)
	}
	return origins
}

// targets is a list, because viper would fold the case of names used as keys. A URL may name variables, so
// that the file need hold no password.
func (r *reader) targets() map[string]string {
	var listed []struct{ Name, URL string }
	malformed := errors.New("the setting targets takes a list in summaryctl.yaml, each item with a name of its own and a url")
	if r.UnmarshalKey("targets", &listed) != nil {
		r.fail(malformed)
	}
	targets := map[string]string{}
	for _, target := range listed {
		if target.Name == "" || target.URL == "" || targets[target.Name] != "" {
			r.fail(malformed)
		}
		targets[target.Name] = regexp.MustCompile(`\$\{\w+\}`).ReplaceAllStringFunc(target.URL, os.ExpandEnv)
	}
	return targets
}
