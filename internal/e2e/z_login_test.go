package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/internal/launch"
	"github.com/kmove/kmove/reassign"
)

const (
	// clientSecret has characters that URL encoding would change.
	clientSecret = "s3cr3t+word/%41"
	// shortLife is that of the tokens and tickets that must expire during a test.
	shortLife = 8 * time.Second
	krb5Login = `com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab=%q principal="%s@` + launch.Realm + `";`
)

// TestLogins logs in with OAuth and Kerberos to one broker, which checks tokens
// against the token server's keys and tickets against its own keytab.
func TestLogins(t *testing.T) {
	if !kafkatest.Require(t).Version.AtLeast(3, 4) {
		t.Skip("the broker's validator of signed tokens needs Kafka 3.4")
	}
	kdc, tokens := kafkatest.KDC(t), newTokenServer(t)
	const service, listener = "kafka/127.0.0.1", "listener.name.sasl_ssl."
	keytab, err := kdc.AddPrincipal(t.Context(), service, time.Hour)
	kafkatest.Must(t, err)
	cluster := kafkatest.Dedicated(t, launch.Config{
		Brokers: 1, Secure: true,
		JavaOptions: func(int32) []string {
			return []string{"-Djava.security.krb5.conf=" + kdc.ConfigFile(), tokens.javaOption()}
		},
		Properties: map[string]string{
			listener + "sasl.enabled.mechanisms": "OAUTHBEARER,GSSAPI",

			"sasl.oauthbearer.jwks.endpoint.url":                        tokens.URL + "/keys",
			"sasl.oauthbearer.expected.audience":                        "kafka",
			"sasl.oauthbearer.expected.issuer":                          "tests",
			"sasl.oauthbearer.clock.skew.seconds":                       "0",
			listener + "oauthbearer.sasl.jaas.config":                   `org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
			listener + "oauthbearer.sasl.server.callback.handler.class": "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
			// With any limit set, a session also ends when its token does.
			listener + "oauthbearer.connections.max.reauth.ms": "3600000",

			"sasl.kerberos.service.name":                  "kafka",
			listener + "gssapi.sasl.jaas.config":          fmt.Sprintf(krb5Login, keytab, service),
			listener + "gssapi.connections.max.reauth.ms": "5000",
		},
	}).Cluster
	t.Run("OAuth", func(t *testing.T) { oauthLogins(t, kafkatest.On(t, cluster), tokens) })
	t.Run("Kerberos", func(t *testing.T) { kerberosLogins(t, kafkatest.On(t, cluster), kdc) })
}

func oauthLogins(t *testing.T, k *kafkatest.Kafka, tokens *tokenServer) {
	addr := k.Cluster.SecureAddr(launch.SASLSSL)
	const module = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
	file := func(lines ...string) string {
		return kafkatest.File(t, append([]string{
			"security.protocol=SASL_SSL", securedTrust(t, k.Cluster.Authority), "sasl.mechanism=OAUTHBEARER",
			"sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
			"sasl.oauthbearer.token.endpoint.url=" + tokens.URL + "/token",
		}, lines...)...)
	}
	inJAAS := func(secret string) string {
		return file(fmt.Sprintf(`%s clientId=%q clientSecret=%q scope="kafka" extension_cluster="a";`, module, launch.SuperUser, secret))
	}
	inProperties := file(module+";", "sasl.oauthbearer.client.credentials.client.id="+launch.SuperUser,
		"sasl.oauthbearer.client.credentials.client.secret="+clientSecret, "sasl.oauthbearer.scope=kafka")

	// The stock tool vouches for the spelling of each file.
	t.Setenv("JDK_JAVA_OPTIONS", tokens.javaOption())
	for path, stockReadsIt := range map[string]bool{inJAAS(clientSecret): true, inProperties: k.Cluster.Version.AtLeast(4, 1)} {
		wantDropInLogsIn(t, addr, path)
		if !stockReadsIt {
			continue
		}
		out, err := k.Cluster.Tool(t.Context(), "ReassignPartitionsCommand", "--list", "--bootstrap-server", addr, "--command-config", path)
		if err != nil || out.Code != 0 {
			t.Errorf("the stock tool does not log in: %v\n%s%s", err, out.Stdout, out.Stderr)
		}
	}
	wantRefused(t, addr, inJAAS(clientSecret+"x"), "invalid_client")

	tokens.shorten()
	keepTakingSnapshots(t, addr, inProperties, func() bool { return len(tokens.shortLived()) >= 3 })
	first := file("sasl.oauthbearer.token.endpoint.url=file://" + kafkatest.File(t, tokens.shortLived()[0]))
	if err := securedCall(t, addr, first); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("the first token gives %v, so it did not expire while the client was at work", err)
	}
}

func kerberosLogins(t *testing.T, k *kafkatest.Kafka, kdc *launch.KDC) {
	addr := k.Cluster.SecureAddr(launch.SASLSSL)
	file := func(keytab, service string) string { // GSSAPI is the default mechanism
		return kafkatest.File(t, "security.protocol=SASL_SSL", securedTrust(t, k.Cluster.Authority),
			"sasl.kerberos.service.name="+service, "sasl.jaas.config="+fmt.Sprintf(krb5Login, keytab, launch.SuperUser))
	}
	stale, err := kdc.AddPrincipal(t.Context(), launch.SuperUser, shortLife)
	kafkatest.Must(t, err)
	keytab, err := kdc.Rotate(t.Context(), launch.SuperUser)
	kafkatest.Must(t, err)
	wantDropInLogsIn(t, addr, file(keytab, "kafka"))
	wantRefused(t, addr, file(stale, "kafka"), "KDC_ERR_PREAUTH_FAILED")
	wantRefused(t, addr, file(keytab, "hdfs"), "KDC_ERR_S_PRINCIPAL_UNKNOWN")

	// The keys change under a client that has logged in. It must take up the new
	// keytab once its ticket has run out.
	logins := 0
	keepTakingSnapshots(t, addr, file(keytab, "kafka"), func() bool {
		if logins == 0 {
			rotated, err := kdc.Rotate(t.Context(), launch.SuperUser)
			kafkatest.Must(t, err)
			kafkatest.Must(t, os.Rename(rotated, keytab))
			logins = kdc.Logins(launch.SuperUser)
		}
		return kdc.Logins(launch.SuperUser) > logins
	})
}

// keepTakingSnapshots uses one client until done, and fails on the first error.
func keepTakingSnapshots(t *testing.T, addr, propertiesFile string, done func() bool) {
	t.Helper()
	kafka := reassign.Kafka(securedClient(t, addr, propertiesFile))
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		_, err := reassign.Snapshot(t.Context(), kafka)
		kafkatest.Must(t, err)
		if done() {
			return
		}
	}
	t.Fatal("the client did not renew its login")
}

func wantDropInLogsIn(t *testing.T, addr, propertiesFile string) {
	t.Helper()
	out := kafkatest.Run(t, kafkatest.Example(t, "kafka-reassign-partitions"), "--list", "--bootstrap-server", addr, "--command-config", propertiesFile)
	if out.Code != 0 || !strings.Contains(out.Stdout, "No partition reassignments found") {
		t.Errorf("the drop-in does not log in:\n%s%s", out.Stdout, out.Stderr)
	}
}

// wantRefused checks that the library and both programs name the cause of a failed login, and no secret.
func wantRefused(t *testing.T, addr, propertiesFile, cause string) {
	t.Helper()
	_, err := reassign.Snapshot(t.Context(), reassign.Kafka(securedClient(t, addr, propertiesFile)))
	if !errors.Is(err, reassign.ErrDenied) {
		t.Errorf("got %v, want ErrDenied", err)
	}
	for program, command := range map[string]string{"kmove": "snapshot", "kafka-reassign-partitions": "--list"} {
		out := kafkatest.Run(t, kafkatest.Example(t, program), command, "--bootstrap-server", addr, "--command-config", propertiesFile)
		text := out.Stdout + out.Stderr
		t.Logf("%s: %s", program, text)
		if out.Code != 1 || !strings.Contains(text, cause) || strings.Contains(text, "s3cr3t") {
			t.Errorf("%s exits with %d, want 1 and a message with %s and without the secret", program, out.Code, cause)
		}
	}
}

// tokenServer is an OAuth server that grants signed JWTs to launch.SuperUser.
type tokenServer struct {
	*httptest.Server
	key *rsa.PrivateKey

	mu     sync.Mutex
	life   time.Duration
	issued []string // since life was set
}

var base64URL = base64.RawURLEncoding.EncodeToString

func newTokenServer(t *testing.T) *tokenServer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	kafkatest.Must(t, err)
	s, mux := &tokenServer{key: key, life: time.Hour}, http.NewServeMux()
	mux.HandleFunc("POST /token", s.grant)
	mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys":[{"kty":"RSA","kid":"1","use":"sig","alg":"RS256","e":"AQAB","n":%q}]}`, base64URL(key.N.Bytes()))
	})
	s.Server = httptest.NewServer(mux)
	t.Cleanup(s.Close)
	return s
}

// javaOption allows Kafka's Java code to call the server.
func (s *tokenServer) javaOption() string {
	return fmt.Sprintf("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=%[1]s/keys,%[1]s/token", s.URL)
}

func (s *tokenServer) grant(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	id, secret, _ := r.BasicAuth()
	if id != launch.SuperUser || secret != clientSecret || r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "kafka" {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, "wrong secret "+secret)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	claims := fmt.Appendf(nil, `{"sub":%q,"aud":"kafka","iss":"tests","scope":"kafka","iat":%d,"exp":%d}`, id, now.Unix(), now.Add(s.life).Unix())
	token := base64URL([]byte(`{"alg":"RS256","kid":"1"}`)) + "." + base64URL(claims)
	digest := sha256.Sum256([]byte(token))
	signature, err := rsa.SignPKCS1v15(nil, s.key, crypto.SHA256, digest[:])
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	token += "." + base64URL(signature)
	s.issued = append(s.issued, token)
	fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%.0f}`, token, s.life.Seconds())
}

// shorten gives all later tokens a short life.
func (s *tokenServer) shorten() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.life, s.issued = shortLife, nil
}

func (s *tokenServer) shortLived() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.issued
}
