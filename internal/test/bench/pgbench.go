package main

import (
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// load is a steady stream of transactions from pgbench.
type load struct {
	script  string
	clients int
	// rate is in transactions a second; zero is as fast as they go.
	rate     int
	duration time.Duration
}

type throughput struct{ transactions, perSecond float64 }

// pacedOrders is the load under which latency and CPU time are measured.
func (t *trial) pacedOrders(duration time.Duration) load {
	return load{script: orderScript(t.customers(), groups), clients: 8, rate: pacedRate, duration: duration}
}

const (
	pacedRate    = 2000
	achievedRate = "Writes a second achieved"
)

func (s *site) drive(l load) throughput {
	args := []string{"--no-vacuum", "--protocol=prepared", "--file=-", "--jobs=2",
		"--client=" + strconv.Itoa(l.clients), "--time=" + strconv.Itoa(int(l.duration.Seconds()))}
	if l.rate > 0 {
		args = append(args, "--rate="+strconv.Itoa(l.rate))
	}
	out := s.pgbench(l.script, args...)
	return throughput{numberAfter("actually processed: ", out), numberAfter("tps = ", out)}
}

func (s *site) pgbench(script string, args ...string) string {
	cmd := exec.CommandContext(s.t.ctx, s.t.primary.Program("pgbench"), append(args, s.url)...)
	cmd.Env = []string{"LC_ALL=C"} // no PG* variable may lead it to another server
	cmd.Stdin = strings.NewReader(script)
	out, err := cmd.CombinedOutput()
	if err != nil {
		failf("pgbench: %w\n%s", err, out)
	}
	return string(out)
}

func numberAfter(prefix, text string) float64 {
	match := regexp.MustCompile(regexp.QuoteMeta(prefix) + `([0-9.]+)`).FindStringSubmatch(text)
	if match == nil {
		failf("found no %q in:\n%s", prefix, text)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	must(err)
	return value
}
