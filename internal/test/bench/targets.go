package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

const (
	primaryCPU = "CPU of the primary per change, µs"
	targetCPU  = "CPU of the target server per change, µs"
	runCPU     = "CPU of run per change, µs"

	onPrimary   = "summary on the primary"
	oneTarget   = "one target"
	manyTargets = "four targets"
	targetCount = 4
)

var targets = workload{
	name: "targets", title: "CPU time per change at 2,000 writes a second, with and without a separate target server", run: runTargets,
	goals: []goal{
		{"CPU of the primary per change: with a separate target over without", ratio(primaryCPU, oneTarget, onPrimary), target{}},
	},
}

func runTargets(t *trial) {
	server, err := cluster.New(durable)
	must(err)
	t.cleanup(func() { must(server.Close()) })
	admin := t.openSite(server, "postgres")

	setup := []string{createOrders, t.createCustomers()}
	local := t.newSite(setup...)
	local.create("totals", regionsQuery)
	contenders := []contender{
		t.withoutCapture(setup...),
		{local, onPrimary, func() { local.check("totals", regionsQuery) }},
		withTargets(t.newSite(setup...), oneTarget, 1, server, admin),
		withTargets(t.newSite(setup...), manyTargets, targetCount, server, admin),
	}
	t.compete(contenders, func(c contender) {
		meters := map[string]func() time.Duration{primaryCPU: func() time.Duration { return serverCPU(t.primary) }}
		if c.label != noCapture {
			// With the default, the strain of more targets would make for fewer batches, and hide their cost.
			c.binary.Env = append(c.binary.Env[:1], "SUMMARYCTL_POLL_INTERVAL=20ms")
			c.startRun(insertOrder)
			meters[runCPU] = func() time.Duration { return cpuTime(c.run.PID()) }
		}
		if c.label == oneTarget || c.label == manyTargets {
			meters[targetCPU] = func() time.Duration { return serverCPU(server) }
		}
		admin.exec("CHECKPOINT")
		t.settle()
		before := map[string]time.Duration{}
		for measure, read := range meters {
			before[measure] = read()
		}
		done := c.drive(t.pacedOrders(t.sampleTime()))
		t.sleep(100 * time.Millisecond) // for the last batch; summaryctl wait would add its own cost to the primary's
		for _, measure := range []string{primaryCPU, targetCPU, runCPU} {
			if read := meters[measure]; read != nil {
				t.record(measure, c.label, float64((read()-before[measure]).Microseconds())/done.transactions)
			}
		}
		t.record(achievedRate, c.label, done.perSecond)
		if c.label != noCapture {
			c.wait()
		}
		c.verify()
		c.stopRun()
	})
}

// withTargets keeps the same join in each of several databases of the other server.
func withTargets(source *site, label string, count int, server *cluster.Cluster, admin *site) contender {
	settings := "targets:\n"
	var copies []*site
	for i := range count {
		name := fmt.Sprintf("%s_target_%d", source.name, i)
		admin.exec("CREATE DATABASE " + name)
		copies = append(copies, source.t.openSite(server, name))
		settings += fmt.Sprintf("  - {name: %s, url: %q}\n", name, copies[i].url)
	}
	must(os.WriteFile(filepath.Join(source.binary.Dir, "summaryctl.yaml"), []byte(settings), 0o600))
	for _, target := range copies {
		source.create(target.name, regionsQuery, "--target", target.name)
	}
	return contender{source, label, func() {
		for _, target := range copies {
			target.checkAgainst(source, target.name, regionsQuery)
		}
	}}
}
