package connect_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/internal/launch"
)

const (
	saslOAuth  = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url="
	oauthLogin = module + `clientId="ops" clientSecret="` + secret + `";`
)

func serve(t *testing.T, handler http.HandlerFunc) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func reply(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

// echoGrant grants a token that spells out the request.
func echoGrant(w http.ResponseWriter, r *http.Request) {
	id, password, _ := r.BasicAuth()
	reply(w, http.StatusOK, fmt.Sprintf(`{"access_token":"%s|%s|%s|%s"}`, r.FormValue("grant_type"), id, password, r.FormValue("scope")))
}

func TestOAuthSettingsAreReadAsJavaReadsThem(t *testing.T) {
	const (
		old   = module + `clientId="old" clientSecret="a+b" scope="x y";` + "\n"
		newer = "sasl.oauthbearer.client.credentials.client.id=new\nsasl.oauthbearer.client.credentials.client.secret=c\nsasl.oauthbearer.scope=z\n"
	)
	url := serve(t, echoGrant)
	for file, want := range map[string]string{
		old:         "old|a+b|x y",
		newer:       "new|c|z",
		old + newer: "new|c|z",
		old + "sasl.oauthbearer.header.urlencode=true":       "old|a%2Bb|x y",
		newer + module + `extension_logicalCluster="lkc-1";`: "new|c|z\x01logicalCluster=lkc-1",
		old + "sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler": "old|a+b|x y",
	} {
		got, err := firstMessage(t, mechanism(t, saslOAuth+url, file))
		if want := "n,,\x01auth=Bearer client_credentials|" + want + "\x01\x01"; err != nil || got != want {
			t.Errorf("%s\nsends %q, %v; want %q", file, got, err, want)
		}
	}
}

func TestTokenIsKeptOnlyWhileItIsKnownToBeValid(t *testing.T) {
	jwt := func(life time.Duration) string {
		return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(life).Unix())) + ".c2ln"
	}
	for body, want := range map[string]int32{
		`{"access_token":"opaque","expires_in":3600}`:                  1,
		`{"access_token":"opaque"}`:                                    3,
		`{"access_token":"` + jwt(time.Hour) + `"}`:                    1,
		`{"access_token":"` + jwt(-time.Hour) + `","expires_in":3600}`: 3,
	} {
		var requests atomic.Int32
		m := mechanism(t, oauthLogin, saslOAuth+serve(t, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			reply(w, http.StatusOK, body)
		}))
		for range 3 {
			_, err := firstMessage(t, m)
			kafkatest.Must(t, err)
		}
		if got := requests.Load(); got != want {
			t.Errorf("%s: three logins made %d requests, want %d", body, got, want)
		}
	}
}

func TestTokenFileIsReadAtEachLogin(t *testing.T) {
	path := kafkatest.File(t)
	m := mechanism(t, saslOAuth+"file:"+path)
	for _, token := range []string{"first", "second"} {
		kafkatest.Must(t, os.WriteFile(path, []byte(token+"\n"), 0o600))
		if got, err := firstMessage(t, m); err != nil || !strings.Contains(got, "Bearer "+token+"\x01") {
			t.Errorf("sends %q, %v; want the token %s", got, err, token)
		}
	}
}

func TestTokenServerHasItsOwnTrustStore(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(echoGrant))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	trust := kafkatest.File(t, launch.PEM("CERTIFICATE", server.Certificate().Raw))
	_, err := firstMessage(t, mechanism(t, saslOAuth+server.URL, oauthLogin, "ssl.truststore.location="+trust))
	wantError(t, err, "inside sasl.jaas.config")
	_, err = firstMessage(t, mechanism(t, saslOAuth+server.URL, strings.Replace(oauthLogin, ";", ` ssl.truststore.location="`+trust+`";`, 1)))
	kafkatest.Must(t, err)
}

func TestTokenServerFailuresNameTheCauseAndNoSecret(t *testing.T) {
	echo := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			reply(w, status, strings.ReplaceAll(body, "ECHO", secret+" "+r.Header.Get("Authorization")))
		}
	}
	for _, c := range []struct {
		handler http.HandlerFunc
		want    string
		refused bool
	}{
		{echo(401, `{"error":"invalid_client","error_description":"ECHO"}`), "401 Unauthorized (invalid_client)", true},
		{echo(400, `{"error":"ECHO"}`), "400 Bad Request", true},
		{echo(307, "ECHO"), "307 Temporary Redirect", true},
		{echo(503, "<html>ECHO"), "503 Service Unavailable", false},
		{echo(429, "ECHO"), "429 Too Many Requests", false},
		{echo(200, "<html>ECHO"), "no token", false},
		{echo(200, `{"access_token":"a","expires_in":"ECHO"}`), "no token", false},
		{func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				fmt.Fprintln(conn, secret)
				_ = conn.Close()
			}
		}, "the token server 127.0.0.1", false},
	} {
		_, err := firstMessage(t, mechanism(t, oauthLogin, saslOAuth+serve(t, c.handler)+"/?key="+secret))
		wantError(t, err, c.want)
		if errors.Is(err, kerr.SaslAuthenticationFailed) != c.refused {
			t.Errorf("%v: want refused = %t", err, c.refused)
		}
	}
	gone := httptest.NewServer(http.NotFoundHandler())
	gone.Close()
	_, err := firstMessage(t, mechanism(t, oauthLogin, saslOAuth+gone.URL+"/?key="+secret))
	wantError(t, err, "cannot be reached")
}

func TestOAuthSettingsThatCannotWork(t *testing.T) {
	const url = "http://127.0.0.1:1\n"
	for file, want := range map[string]string{
		"\n" + oauthLogin:                                                              "token.endpoint.url",
		"ops:" + secret + "@127.0.0.1:1":                                               "token.endpoint.url",
		url + module + `clientId="ops";`:                                               "clientSecret",
		url + "sasl.oauthbearer.assertion.file=a":                                      "assertion",
		url + "sasl.login.callback.handler.class=com.example.Handler":                  `"com.example.Handler" is Java code`,
		url + "sasl.oauthbearer.jwt.retriever.class=a.JwtBearerJwtRetriever":           "JwtBearerJwtRetriever",
		url + "sasl.login.callback.handler.class=a.IAMOAuthBearerLoginCallbackHandler": "AWS_MSK_IAM",
		url + oauthLogin + "\nsasl.login.read.timeout.ms=1s":                           "milliseconds",
	} {
		wantError(t, optionsError(t, saslOAuth+file), want)
	}
}
