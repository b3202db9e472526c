package kafka

import (
	"crypto/x509"
	"errors"
	"fmt"
)

// certificateRemedy says what to do if err is the refusal of a broker's TLS
// certificate, and otherwise returns "".
func certificateRemedy(err error) string {
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return "add the authority that signed the broker's certificate to the trust store"
	}
	mismatch, ok := errors.AsType[x509.HostnameError](err)
	if !ok {
		return ""
	}
	// Java falls back on the common name, so such a cluster works with Kafka's own tools.
	byCommonName := x509.Certificate{DNSNames: []string{mismatch.Certificate.Subject.CommonName}}
	if byCommonName.VerifyHostname(mismatch.Host) == nil {
		return fmt.Sprintf("the broker's certificate names the host only in its common name (CN), which Java accepts and Go does not; "+
			"issue it again with the subject alternative name DNS:%s", mismatch.Host)
	}
	return "connect by a name that the broker's certificate lists, or issue it again with this one as a subject alternative name"
}
