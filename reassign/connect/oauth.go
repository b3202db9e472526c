package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	tokenEndpoint = "sasl.oauthbearer.token.endpoint.url"
	// renewAfter is the share of a token's life after which it is replaced, as in Java.
	renewAfter = 0.8
)

// oauthMechanism logs in with a token from an OAuth server (KIP-768) or from a file.
func (s settings) oauthMechanism(jaas settings) (sasl.Mechanism, error) {
	if strings.HasSuffix(s["sasl.login.callback.handler.class"], ".IAMOAuthBearerLoginCallbackHandler") {
		return nil, errors.New("AWS IAM over OAUTHBEARER is not supported; set sasl.mechanism=AWS_MSK_IAM, which the same port accepts")
	}
	if err := cmp.Or(
		s.onlyClasses("sasl.login.callback.handler.class", "OAuthBearerLoginCallbackHandler"),
		s.onlyClasses("sasl.oauthbearer.jwt.retriever.class", "DefaultJwtRetriever", "ClientCredentialsJwtRetriever", "FileJwtRetriever"),
	); err != nil {
		return nil, err
	}
	var token func(context.Context) (string, error)
	// The URL may hold a secret, so errors show no more than its host.
	switch endpoint, err := url.Parse(s[tokenEndpoint]); {
	case err == nil && endpoint.Scheme == "file":
		token = tokenFile(cmp.Or(endpoint.Path, endpoint.Opaque))
	case err == nil && slices.Contains([]string{"http", "https"}, endpoint.Scheme) && endpoint.Host != "" && !strings.Contains(endpoint.Host, "="):
		server, err := s.tokenServer(jaas, endpoint)
		if err != nil {
			return nil, err
		}
		token = server.token
	default:
		return nil, errors.New("OAUTHBEARER needs " + tokenEndpoint + " set to an https, http or file URL")
	}
	extensions := map[string]string{} // KIP-342
	for key, value := range jaas {
		if name, ok := strings.CutPrefix(key, "extension_"); ok {
			extensions[name] = value
		}
	}
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		t, err := token(ctx)
		return oauth.Auth{Token: t, Extensions: extensions}, err
	}), nil
}

// tokenFile reads the file at each login, because whoever writes it also renews it.
func tokenFile(path string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		data, err := readFile(path)
		if err != nil {
			return "", fmt.Errorf("the file in %s: %w", tokenEndpoint, err)
		}
		return strings.TrimSpace(string(data)), nil
	}
}

// tokenServer gets tokens by the client credentials grant, and keeps the latest.
type tokenServer struct {
	host   string
	grant  clientcredentials.Config
	client *http.Client

	mu               sync.Mutex
	latest           string
	renewAt, expires time.Time
}

func (s settings) tokenServer(jaas settings, endpoint *url.URL) (*tokenServer, error) {
	for _, key := range s.keys() {
		if strings.HasPrefix(key, "sasl.oauthbearer.assertion.") {
			return nil, errors.New("the sasl.oauthbearer.assertion settings are not supported; log in with a client id and secret")
		}
	}
	// Kafka 4.1 made properties of these JAAS options, and prefers the properties.
	id := cmp.Or(s["sasl.oauthbearer.client.credentials.client.id"], strings.TrimSpace(jaas["clientId"]))
	secret := cmp.Or(s["sasl.oauthbearer.client.credentials.client.secret"], strings.TrimSpace(jaas["clientSecret"]))
	scope := cmp.Or(s["sasl.oauthbearer.scope"], jaas["scope"])
	if id == "" || secret == "" {
		return nil, errors.New("OAUTHBEARER needs sasl.oauthbearer.client.credentials.client.id and .secret, or clientId and clientSecret in sasl.jaas.config")
	}
	// As in Java, the brokers' trust store does not apply to the token server.
	tlsConfig, err := jaas.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("sasl.jaas.config: %w", err)
	}
	connectTimeout, connectErr := s.duration("sasl.login.connect.timeout.ms", 10*time.Second)
	readTimeout, readErr := s.duration("sasl.login.read.timeout.ms", 10*time.Second)
	if err := cmp.Or(connectErr, readErr); err != nil {
		return nil, err
	}
	var transport http.RoundTripper = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, DisableKeepAlives: true}
	if !s.isTrue("sasl.oauthbearer.header.urlencode") {
		transport = verbatimLogin{transport, id, secret}
	}
	return &tokenServer{
		host: endpoint.Host,
		grant: clientcredentials.Config{
			ClientID: id, ClientSecret: secret, Scopes: strings.Fields(scope),
			TokenURL: endpoint.String(), AuthStyle: oauth2.AuthStyleInHeader,
		},
		client: &http.Client{
			Transport: transport,
			Timeout:   connectTimeout + readTimeout,
			// The secret goes to the configured URL and nowhere else.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// verbatimLogin sends the client's id and secret as they are written, which is
// Java's default. The oauth2 package always URL-encodes them.
type verbatimLogin struct {
	next       http.RoundTripper
	id, secret string
}

func (v verbatimLogin) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.SetBasicAuth(v.id, v.secret)
	return v.next.RoundTrip(req)
}

// token returns a valid token. If the latest cannot be replaced, it serves until it expires.
func (t *tokenServer) token(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	asked := time.Now()
	if asked.Before(t.renewAt) {
		return t.latest, nil
	}
	fresh, err := t.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
	switch now := time.Now(); {
	case err == nil:
		t.latest, t.expires = fresh.AccessToken, expiry(fresh, asked)
		t.renewAt = asked.Add(time.Duration(renewAfter * float64(t.expires.Sub(asked))))
	case now.Before(t.expires):
		// Pause, so that the logins queued behind this one do not each wait for a server that is down.
		t.renewAt = now.Add(t.expires.Sub(now) / 4)
	default:
		return "", t.explain(err)
	}
	return t.latest, nil
}

// expiry returns when a token ends. A broker goes by the exp claim of a JWT, so
// that counts if it comes first. A token of unknown life ends when it was asked
// for, and so is used once.
func expiry(token *oauth2.Token, asked time.Time) time.Time {
	var claims struct {
		Exp float64 `json:"exp"`
	}
	if parts := strings.Split(token.AccessToken, "."); len(parts) == 3 {
		// An opaque token may look like a JWT, so failures here are no errors.
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims)
	}
	switch exp := time.Unix(int64(claims.Exp), 0); {
	case claims.Exp > 0 && (token.Expiry.IsZero() || exp.Before(token.Expiry)):
		return exp
	case token.Expiry.IsZero():
		return asked
	}
	return token.Expiry
}

// oauthErrorCodes are those of RFC 6749, section 5.2.
var oauthErrorCodes = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}

// explain rewrites a failure to get a token. Of a reply it shows only the status
// and a standard error code, because a server may echo the secret in any encoding.
func (t *tokenServer) explain(err error) error {
	who := "the token server " + t.host
	if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := reply.Response.StatusCode
		answer := fmt.Sprintf("%s answered %d %s", who, status, http.StatusText(status))
		if slices.Contains(oauthErrorCodes, reply.ErrorCode) {
			answer += " (" + reply.ErrorCode + ")"
		}
		if status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			return outage(answer)
		}
		return refusal(answer + "; check the client id, the secret, the scope and " + tokenEndpoint)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s is not trusted (%s); its trust store is set by ssl.truststore.location inside sasl.jaas.config", who, untrusted.Err.Error())
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%s cannot be reached: %w", who, network)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok && failed.Timeout() {
		return outage(who + " did not answer in time")
	}
	return errors.New(who + " answered with no token; check " + tokenEndpoint)
}

// outage is a failure that may pass, so franz-go tries the request again.
type outage string

func (o outage) Error() string { return string(o) }
func (outage) Temporary() bool { return true }
