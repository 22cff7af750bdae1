package database

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
)

// Address says how to reach a database. Two are equal if one is a copy of the other.
type Address struct{ *address }

type address struct {
	config        *pgx.ConnConfig
	beforeConnect BeforeConnect
	schema        string // Prisma's way to give a search path
	// sessions is set once the address is known not to be a transaction pooler.
	sessions atomic.Bool
}

// BeforeConnect may change the configuration of one connection, such as by setting a fresh token as its password.
type BeforeConnect = func(context.Context, *pgx.ConnConfig) error

// Parse reads a URL or a key=value string. What it leaves out comes from the PG* variables.
func Parse(address string) (Address, error) { return ParseWith(address, nil) }

// ParseWith is Parse with a hook, which may be nil.
func ParseWith(address string, beforeConnect BeforeConnect) (Address, error) {
	config, err := pgx.ParseConfig(inLibpqTerms(address))
	if err != nil {
		// The parser's message quotes its input, and cannot always find the password in a malformed one.
		return Address{}, errors.New("the database URL is not valid; write it as postgres://user:password@host:5432/database, " +
			"with special characters percent-encoded, and check the files and options that it names")
	}
	dialer := &net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}}
	config.DialFunc = dialer.DialContext
	return FromConfig(config, beforeConnect)
}

// inLibpqTerms renames sslcert where Prisma uses it for the server's CA certificate. To libpq it is a client certificate,
// which needs a key.
func inLibpqTerms(address string) string {
	before, query, _ := strings.Cut(address, "?")
	options, err := url.ParseQuery(query)
	if err != nil || !options.Has("sslcert") || options.Has("sslkey") || options.Has("sslrootcert") || os.Getenv("PGSSLKEY") != "" {
		return address
	}
	if home, err := os.UserHomeDir(); err == nil {
		if _, err := os.Stat(filepath.Join(home, ".postgresql", "postgresql.key")); err == nil {
			return address
		}
	}
	return before + "?" + strings.Replace("&"+query, "&sslcert=", "&sslrootcert=", 1)[1:]
}

// FromConfig copies a configuration that pgx.ParseConfig made. It keeps the caller's dialer, TLS and tracer, and
// replaces what summaryctl's statements depend on. The hook may be nil.
func FromConfig(given *pgx.ConnConfig, beforeConnect BeforeConnect) (Address, error) {
	if given.BuildFrontend == nil {
		return Address{}, errors.New("the pgx configuration must come from pgx.ParseConfig")
	}
	a := &address{config: given.Copy(), beforeConnect: beforeConnect}
	config := a.config
	if config.RuntimeParams == nil {
		config.RuntimeParams = map[string]string{}
	}
	if err := a.takeClientOptions(); err != nil {
		return Address{}, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.DefaultQueryExecMode, config.StatementCacheCapacity, config.DescriptionCacheCapacity = pgx.QueryExecModeCacheStatement, 512, 512
	// Cancelling a statement keeps the session, and so its locks, until the caller has cleaned up.
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	return Address{a}, nil
}

// ignoredOptions tune libpq's or Prisma's own sockets and pools, and say nothing about where or how safely to connect.
var ignoredOptions = []string{
	"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout", "fallback_application_name",
	"sslcompression", "gsslib", "gssdelegation", "load_balance_hosts", "sslkeylogfile",
	"connection_limit", "pool_timeout", "socket_timeout", "pgbouncer", "statement_cache_size", "max_connection_lifetime", "max_idle_connection_lifetime",
}

// unsupportedOptions ask for a protection that pgx lacks, unless they have one of the listed values.
var unsupportedOptions = map[string][]string{
	"gssencmode": {"disable", "prefer"}, "requirepeer": nil, "sslcrl": nil, "sslcrldir": nil, "requiressl": {"0"},
	"sslidentity": nil, "sslaccept": {"accept_invalid_certs"}, "replication": {"false", "off", "no", "0"},
}

var tlsVersions = map[string]uint16{"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}

// takeClientOptions handles the options of libpq and Prisma that pgx would send to the server as settings.
func (a *address) takeClientOptions() error {
	config := a.config
	for name, value := range config.RuntimeParams {
		harmless, unsupported := unsupportedOptions[name]
		switch {
		case unsupported && value != "" && !slices.Contains(harmless, value):
			return fmt.Errorf("the database URL has the option %s, which summaryctl cannot honour; remove it (sslmode, sslrootcert, sslcert and sslkey set up TLS)", name)
		case unsupported, slices.Contains(ignoredOptions, name):
		case name == "schema":
			a.schema = value
		case name == "hostaddr":
			if err := useHostAddresses(config, value); err != nil {
				return err
			}
		case name == "ssl_min_protocol_version", name == "ssl_max_protocol_version":
			if err := limitTLS(config, name, value); err != nil {
				return err
			}
		default:
			continue
		}
		delete(config.RuntimeParams, name)
	}
	return nil
}

// useHostAddresses dials the given addresses, and leaves the hosts' names for TLS to check.
func useHostAddresses(config *pgx.ConnConfig, list string) error {
	if list == "" {
		return nil
	}
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port}
	addresses, at, previous := strings.Split(list, ","), -1, pgconn.FallbackConfig{}
	for _, attempt := range append([]*pgconn.FallbackConfig{first}, config.Fallbacks...) {
		if attempt.Host != previous.Host || attempt.Port != previous.Port {
			at++
		}
		if previous = *attempt; at >= len(addresses) || net.ParseIP(addresses[at]) == nil {
			return errors.New("the database URL's hostaddr must list one IP address for each host")
		}
		attempt.Host = addresses[at]
	}
	config.Host = first.Host
	return nil
}

func limitTLS(config *pgx.ConnConfig, option, value string) error {
	version, known := tlsVersions[strings.ToLower(value)]
	if !known && value != "" {
		return fmt.Errorf("the database URL's %s must be TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3", option)
	}
	for _, attempt := range append([]*pgconn.FallbackConfig{{TLSConfig: config.TLSConfig}}, config.Fallbacks...) {
		switch {
		case attempt.TLSConfig == nil:
		case option == "ssl_min_protocol_version":
			attempt.TLSConfig.MinVersion = version
		default:
			attempt.TLSConfig.MaxVersion = version
		}
	}
	return nil
}

// String names the database without any password.
func (a Address) String() string {
	return fmt.Sprintf("%s@%s:%d/%s", a.config.User, a.config.Host, a.config.Port, a.config.Database)
}
