package web

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/summaryctl/summaryctl/summaries"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("summaryctl_"+name, help, labels, nil)
}

var (
	upMetric            = describe("up", "Whether the status could be read from the database.")
	readyMetric         = describe("ready", "Whether this process has its connections, as /readyz says.")
	producerMetric      = describe("producer_running", "Whether some process is producing batches.")
	stateMetric         = describe("summary_state", "1 for the state that the summary is in, and 0 for the others.", "summary", "state")
	stallMetric         = describe("summary_stalled", "1 while the summary is stalled, with a word for the cause.", "summary", "cause")
	producerStallMetric = describe("producer_stalled", "1 while the producer is stalled, with a word for the cause.", "cause")
	outboxMetric        = describe("source_outbox_bytes", "The size on disk of the source's outbox.", "source")

	// states goes from best to worst.
	states = []string{"live", "building", "paused", "degraded", "stalled", "failing", "broken"}
)

var summaryMetrics = []struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(summaries.SummaryStatus) float64
}{
	{describe("summary_lag_seconds", "How far the summary is behind its sources.", "summary"),
		prometheus.GaugeValue, func(s summaries.SummaryStatus) float64 { return s.LagSeconds }},
	{describe("summary_pending_changes", "Committed changes that the summary does not reflect yet.", "summary"),
		prometheus.GaugeValue, func(s summaries.SummaryStatus) float64 { return float64(s.PendingChanges) }},
	{describe("summary_applied_changes_total", "Changes applied to the summary.", "summary"),
		prometheus.CounterValue, func(s summaries.SummaryStatus) float64 { return float64(s.AppliedChanges) }},
	{describe("summary_busy_seconds_total", "The time that the database has spent on the summary's batches and builds.", "summary"),
		prometheus.CounterValue, func(s summaries.SummaryStatus) float64 { return s.BusySeconds }},
	{describe("summary_errors_total", "Failures to bring the summary up to date.", "summary"),
		prometheus.CounterValue, func(s summaries.SummaryStatus) float64 { return float64(s.Errors) }},
	{describe("summary_rebuilds_total", "Rebuilds of the summary, without its first build.", "summary"),
		prometheus.CounterValue, func(s summaries.SummaryStatus) float64 { return float64(s.Rebuilds) }},
	{describe("summary_held_keys", "Keys whose rows stay as they last were, because the query fails for them.", "summary"),
		prometheus.GaugeValue, func(s summaries.SummaryStatus) float64 { return float64(s.HeldKeys) }},
	{describe("summary_state_bytes", "The size on disk of the summary's private state.", "summary"),
		prometheus.GaugeValue, func(s summaries.SummaryStatus) float64 { return float64(s.StateBytes) }},
}

// metrics reads the database at each scrape, so every process reports the same figures and a restart resets none.
func (s *Server) metrics(ctx context.Context) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector(func(out chan<- prometheus.Metric) { s.collect(ctx, out) }),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "summaryctl"}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	})
}

// collector describes nothing beforehand, since prometheus.CollectorFunc would read the database to do so.
type collector func(chan<- prometheus.Metric)

func (collector) Describe(chan<- *prometheus.Desc)       {}
func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

func (s *Server) collect(ctx context.Context, out chan<- prometheus.Metric) {
	flag := func(desc *prometheus.Desc, set bool, labels ...string) {
		value := 0.0
		if set {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	status, err := s.status(ctx)
	flag(upMetric, err == nil)
	flag(readyMetric, s.ready.Load())
	if err != nil {
		return
	}
	flag(producerMetric, status.Running)
	flag(producerStallMetric, status.ProducerStallCause != "", status.ProducerStallCause)
	for _, summary := range status.Summaries {
		for _, metric := range summaryMetrics {
			out <- prometheus.MustNewConstMetric(metric.desc, metric.kind, metric.value(summary), summary.Name)
		}
		flag(stallMetric, summary.StallCause != "", summary.Name, summary.StallCause)
		for _, state := range states {
			flag(stateMetric, summary.State == state, summary.Name, state)
		}
	}
	for _, source := range status.Sources {
		out <- prometheus.MustNewConstMetric(outboxMetric, prometheus.GaugeValue, float64(source.OutboxBytes), source.Name)
	}
}
