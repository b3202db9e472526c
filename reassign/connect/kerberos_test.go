package connect_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/kafkatest"
)

const saslKerberos = "security.protocol=SASL_PLAINTEXT\nsasl.kerberos.service.name=kafka\n"

// Logins that succeed are tested in internal/e2e, with a real KDC and a real broker.
func TestKerberosFailuresNameTheCauseAndNoSecret(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	conf := kafkatest.File(t, "[libdefaults]", "default_realm = A.TEST", "dns_lookup_kdc = false", "udp_preference_limit = 1",
		"dns_canonicalize_hostname = fallback", "[realms]", "A.TEST = {", "kdc = "+gone.Listener.Addr().String(), "}")
	keys := keytab.New()
	kafkatest.Must(t, keys.AddEntry("ops", "A.TEST", "x", time.Now(), 1, etypeID.AES128_CTS_HMAC_SHA1_96))
	keys.Entries[0].Key.KeyValue = []byte(secret + "12345")
	data, err := keys.Marshal()
	kafkatest.Must(t, err)
	whole := kafkatest.File(t, string(data))
	login := func(keytab, principal string) string {
		return fmt.Sprintf("%s%suseKeyTab=true keyTab=%q principal=%q;\n", saslKerberos, module, keytab, principal)
	}

	wantError(t, optionsError(t, login(whole, "ops")), "no default_realm")
	t.Setenv("KRB5_CONFIG", conf+".absent")
	wantError(t, optionsError(t, login(whole, "ops")), "KRB5_CONFIG")

	t.Setenv("KAFKA_OPTS", "-Xmx1g -Djava.security.krb5.conf="+conf)
	for file, want := range map[string]string{
		saslKerberos + module + "useTicketCache=true;":              "needs a keytab",
		login(whole, "ops") + "sasl.kerberos.service.name=":         "sasl.kerberos.service.name",
		login("absent.keytab", "ops"):                               `keyTab "absent.keytab"`,
		login(kafkatest.File(t, string(data[:len(data)-2])), "ops"): "damaged",
		login(whole, "other"):                                       `no key for principal "other"`,
	} {
		wantError(t, optionsError(t, file), want)
	}

	_, err = firstMessage(t, mechanism(t, login(whole, "ops")))
	wantError(t, err, gone.Listener.Addr().String())
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("a KDC that is down counts as a refusal: %v", err)
	}
}
