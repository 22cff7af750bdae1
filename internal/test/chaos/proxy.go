package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
)

// proxy is a toxiproxy on loopback. Its HTTP API is never started.
type proxy struct{ *toxiproxy.Proxy }

func newProxy(upstream string) (*proxy, error) {
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	p := &proxy{toxiproxy.NewProxy(server, upstream, "127.0.0.1:0", upstream)}
	return p, p.Start()
}

// toxic is something that a network does to the bytes of one direction.
type toxic struct{ name, kind, direction, attributes string }

var toxics = []toxic{
	{"slow", "latency", "downstream", `{"latency": 30, "jitter": 25}`},
	{"loses requests", "timeout", "upstream", `{"timeout": 0}`},
	{"loses answers", "timeout", "downstream", `{"timeout": 0}`},
	{"breaks off in mid-message", "limit_data", "downstream", `{"bytes": 3000}`},
}

func (p *proxy) poison(t toxic) error {
	_, err := p.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": %s}`, t.kind, t.direction, t.attributes)))
	return err
}

// poisoned applies a toxic to the proxies for as long as meanwhile takes.
func poisoned(ctx context.Context, proxies []*proxy, t toxic, meanwhile func() error) (err error) {
	for _, p := range proxies {
		err = errors.Join(err, p.poison(t))
		defer p.Toxics.ResetToxics(ctx)
	}
	return errors.Join(err, meanwhile())
}

// severed drops the proxies' connections, and refuses new ones for as long as meanwhile takes.
func severed(proxies []*proxy, meanwhile func() error) error {
	for _, p := range proxies {
		p.Stop()
	}
	err := meanwhile()
	for _, p := range proxies {
		err = errors.Join(err, p.Start())
	}
	return err
}
