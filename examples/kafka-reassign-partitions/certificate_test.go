package main

import (
	"crypto/tls"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kmove/kmove/internal/launch"
)

func TestEveryActionGivesTheRemedyForACertificateWithOnlyACommonName(t *testing.T) {
	authority, err := launch.NewAuthority()
	must(t, err)
	certificate, err := authority.Issue("localhost")
	must(t, err)
	// No client gets past the handshake, so the server need not speak Kafka's protocol.
	server := httptest.NewUnstartedServer(nil)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	addr := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	trust := write(t, launch.PEM("CERTIFICATE", authority.Certificate.Raw))
	config := write(t, "security.protocol=SSL\nssl.truststore.location="+strings.ReplaceAll(trust, `\`, `\\`))
	file := "--reassignment-json-file=" + write(t, `{"partitions":[{"topic":"t","partition":0,"replicas":[1]}]}`)
	topics := "--topics-to-move-json-file=" + write(t, `{"topics":[{"topic":"t"}]}`)
	for _, args := range [][]string{
		{"--bootstrap-server", addr, "--list"},
		{"--bootstrap-server", addr, "--generate", topics, "--broker-list=1"},
		{"--bootstrap-server", addr, "--execute", file},
		{"--bootstrap-server", addr, "--verify", file},
		{"--bootstrap-server", addr, "--cancel", file},
		{"--bootstrap-controller", addr, "--list"},
		{"--bootstrap-controller", addr, "--cancel", file},
	} {
		code, stdout, _ := call(t, append(args, "--command-config", config)...)
		if code != 1 || !strings.Contains(stdout, "only in its common name (CN)") || !strings.Contains(stdout, "DNS:localhost") {
			t.Errorf("%q: exit code %d, output %q", args, code, stdout)
		}
	}
}
