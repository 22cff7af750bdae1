package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
)

// TestNATSCredentials shows, for each way to be let in, that run says why it is kept out, and works once it is not.
func TestNATSCredentials(t *testing.T) {
	t.Parallel()
	const secret = "opensesame42"
	type access struct {
		server       string
		wrong, right []string
		says         string
	}
	for name, prepare := range map[string]func(*testing.T) access{
		"token": func(*testing.T) access {
			return access{"authorization {token: " + secret + "}", []string{"TOKEN=not" + secret}, []string{"TOKEN=" + secret}, "uthorization"}
		},
		"credentials file": func(t *testing.T) access {
			config, file := newNATSOperator(t)
			_, foreign := newNATSOperator(t)
			return access{config, []string{"CREDENTIALS=" + foreign}, []string{"CREDENTIALS=" + file}, "uthorization"}
		},
		"TLS": func(t *testing.T) access {
			cert, key := newLoopbackCertificate(t)
			config := fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 20}", cert, key)
			client := []string{"CERT_FILE=" + cert, "KEY_FILE=" + key}
			return access{config, client, append(client, "CA_FILE="+cert), "certificate"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, a := newTills(t), prepare(t)
			s.setenv("SUMMARYCTL_NATS_URL=" + startConfiguredNATS(t, a.server))
			s.create("totals", tillTotals)
			use := func(settings []string) {
				for _, setting := range settings {
					s.setenv("SUMMARYCTL_NATS_" + setting)
				}
			}
			use(a.wrong)
			refused := s.startRun()
			awaitLogged(t, refused, a.says)
			if err := refused.Stop(); err != nil {
				t.Error(err)
			}
			use(a.right)
			admitted := s.startRun()
			s.sell()
			s.assertCurrent(s.source, "totals")
			if strings.Contains(refused.Log()+admitted.Log(), secret) {
				t.Error("the token is in a log")
			}
		})
	}
}

func TestMissingNATSFileIsNamed(t *testing.T) {
	t.Parallel()
	s, url := newTills(t), startConfiguredNATS(t, "")
	for _, flag := range []string{"--nats-credentials", "--nats-ca-file"} {
		s.assertFails(1, []string{"run", "--nats-url", url, flag, "absent.file"}, "absent.file")
	}
}

// given returns a function that fails the test on an error, and otherwise passes the value on.
func given[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func privateFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	return given(path, os.WriteFile(path, content, 0o600))(t)
}

func startConfiguredNATS(t *testing.T, config string) string {
	t.Helper()
	config = fmt.Sprintf("listen: \"127.0.0.1:-1\"\njetstream {store_dir: %q}\n%s\n", t.TempDir(), config)
	options := given(server.ProcessConfigFile(privateFile(t, []byte(config))))(t)
	options.NoSigs, options.NoLog = true, true
	running := given(server.NewServer(options))(t)
	running.Start()
	t.Cleanup(func() { running.Shutdown(); running.WaitForShutdown() })
	if !running.ReadyForConnections(30 * time.Second) {
		t.Fatal("NATS accepts no connections")
	}
	return "nats://" + running.Addr().String()
}

// newNATSOperator returns a server's settings for a new operator, and the credentials file of a user under it.
func newNATSOperator(t *testing.T) (config, credentials string) {
	t.Helper()
	operator, system := given(nkeys.CreateOperator())(t), given(nkeys.CreateAccount())(t)
	account, user := given(nkeys.CreateAccount())(t), given(nkeys.CreateUser())(t)
	id := func(key nkeys.KeyPair) string { return given(key.PublicKey())(t) }
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string { return given(claims.Encode(by))(t) }
	withJetStream := jwt.NewAccountClaims(id(account))
	withJetStream.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1, MaxAckPending: -1}
	config = fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {\n%[2]s: %q\n%s: %q\n}",
		sign(jwt.NewOperatorClaims(id(operator)), operator), id(system), sign(jwt.NewAccountClaims(id(system)), operator), id(account), sign(withJetStream, operator))
	return config, privateFile(t, given(jwt.FormatUserConfig(sign(jwt.NewUserClaims(id(user)), account), given(user.Seed())(t)))(t))
}

// newLoopbackCertificate returns the files of one certificate that is authority, server and client at once.
func newLoopbackCertificate(t *testing.T) (cert, key string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = "test"
	signed := given(x509.CreateCertificate(rand.Reader, template, template, public, given(private, err)(t)))(t)
	return privateFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		privateFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: given(x509.MarshalPKCS8PrivateKey(private))(t)}))
}
