package connect_test

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/internal/launch"
	"github.com/kmove/kmove/reassign"
)

func TestHostOnlyInTheCommonNameIsRefusedWithTheRemedy(t *testing.T) {
	authority, err := launch.NewAuthority()
	kafkatest.Must(t, err)
	identity, err := authority.Issue("localhost")
	kafkatest.Must(t, err)
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(&tls.Config{Certificates: []tls.Certificate{identity}}))
	kafkatest.Must(t, err)
	defer broker.Close()

	byName := strings.Replace(broker.ListenAddrs()[0], "127.0.0.1", "localhost", 1)
	trust := "ssl.truststore.location=" + kafkatest.File(t, launch.PEM("CERTIFICATE", authority.Certificate.Raw))
	_, err = reassign.Snapshot(t.Context(), reassign.Kafka(client(t, byName, ssl, trust)))
	wantError(t, err, "only in its common name (CN)")
	wantError(t, err, "subject alternative name DNS:localhost")
}
