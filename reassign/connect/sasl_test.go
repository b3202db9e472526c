package connect_test

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/reassign/connect"
)

const module = "sasl.jaas.config=LoginModule required "

func mechanism(t *testing.T, lines ...string) sasl.Mechanism {
	t.Helper()
	return client(t, "127.0.0.1:1", lines...).OptValue(kgo.SASL).([]sasl.Mechanism)[0]
}

// firstMessage returns what a login would send to a broker.
func firstMessage(t *testing.T, m sasl.Mechanism) (string, error) {
	_, message, err := m.Authenticate(t.Context(), "127.0.0.1:1")
	return string(message), err
}

// wantError checks that err names a cause, and holds the secret neither as it is nor as HTTP sends it.
func wantError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
		return
	}
	if strings.Contains(err.Error(), secret) || strings.Contains(err.Error(), base64.StdEncoding.EncodeToString([]byte("ops:"+secret))) {
		t.Errorf("the error shows a secret: %v", err)
	}
}

func optionsError(t *testing.T, lines ...string) error {
	_, err := connect.Options("127.0.0.1:1", kafkatest.File(t, lines...))
	return err
}

func TestBootstrapServersThatHoldASecret(t *testing.T) {
	for _, file := range []string{"bootstrap.servers=127.0.0.1:1\\\nssl.key.password=" + secret, "bootstrap.servers=ops:" + secret + "@127.0.0.1:1"} {
		_, err := connect.Options("", kafkatest.File(t, file))
		wantError(t, err, "host:port")
	}
}

// A file that was cut short, or that lost or gained a character, must not show its secrets.
func TestDamagedFilesShowNoSecret(t *testing.T) {
	path := kafkatest.File(t)
	for _, whole := range []string{
		saslPlain + module + `username="ops" password="` + secret + `";`,
		ssl + "ssl.keystore.location=absent\nssl.keystore.password=" + secret,
		saslOAuth + "http://127.0.0.1:1\nsasl.oauthbearer.client.credentials.client.secret=" + secret,
		saslOAuth + "http://127.0.0.1:1\n" + module + `clientId="ops" ssl.truststore.location="absent" clientSecret="` + secret + `";`,
		saslKerberos + module + `useKeyTab=true principal="ops" keyTab="absent" password="` + secret + `";`,
	} {
		for i := range whole {
			for _, damaged := range []string{whole[:i], whole[:i] + whole[i+1:], whole[:i] + `\` + whole[i:], whole[:i] + "\n" + whole[i:]} {
				kafkatest.Must(t, os.WriteFile(path, []byte(damaged), 0o600))
				if _, err := connect.Options("127.0.0.1:1", path); err != nil && strings.Contains(err.Error(), secret[:6]) {
					t.Errorf("%q\ngives %v", damaged, err)
				}
			}
		}
	}
}

func TestKeyInAnOldSchemeNamesTheRemedy(t *testing.T) {
	// Made by: openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES. Nothing trusts this key.
	const key = `-----BEGIN ENCRYPTED PRIVATE KEY-----
MFgwHAYKKoZIhvcNAQwBAzAOBAjwJFBuXg3tdwICCAAEON7BcRE6KYe1Teq5kf3u
8KIVWJD9Aj2Xhus07TkNjcSxDoS9XNtarOui7n807MmDApO2jDBhvQye
-----END ENCRYPTED PRIVATE KEY-----
`
	wantError(t, optionsError(t, ssl, "ssl.key.password="+secret, "ssl.keystore.location="+kafkatest.File(t, key)), "openssl pkcs8 -topk8 -v2")
}
