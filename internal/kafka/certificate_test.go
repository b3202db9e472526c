package kafka

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"testing"
)

func TestRefusedCertificateNamesItsRemedy(t *testing.T) {
	for commonName, want := range map[string]string{
		"b1.kafka.test": "only in its common name (CN)",
		"*.kafka.test":  "subject alternative name DNS:b1.kafka.test",
		"another":       "connect by a name that the broker's certificate lists",
	} {
		certificate := x509.Certificate{Subject: pkix.Name{CommonName: commonName}}
		refused := fmt.Errorf("unable to dial: %w", certificate.VerifyHostname("b1.kafka.test"))
		if err := unanswered("the cluster", "check its address", refused); !strings.Contains(err.Error(), want) {
			t.Errorf("CN=%s: got %v, want %q", commonName, err, want)
		}
	}
}
