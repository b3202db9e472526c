package connect_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/internal/launch"
	"github.com/kmove/kmove/reassign/connect"
)

const (
	secret    = "s3cr3t-word"
	saslPlain = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"
	jaas      = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "
	ssl       = "security.protocol=SSL\n"
)

// client returns a client that has not dialled anything, to read its options from.
func client(t *testing.T, bootstrap string, lines ...string) *kgo.Client {
	t.Helper()
	opts, err := connect.Options(bootstrap, kafkatest.File(t, lines...))
	kafkatest.Must(t, err)
	cl, err := kgo.NewClient(append(opts, kgo.DisableClientMetrics())...)
	kafkatest.Must(t, err)
	t.Cleanup(cl.Close)
	return cl
}

func tlsConfig(t *testing.T, lines ...string) *tls.Config {
	t.Helper()
	return client(t, "127.0.0.1:1", append(lines, ssl)...).OptValue(kgo.DialTLSConfig).(*tls.Config)
}

func TestBootstrapServers(t *testing.T) {
	want := []string{"127.0.0.1:1", "127.0.0.1:2"}
	for flag, file := range map[string]string{
		"127.0.0.1:1, SSL://127.0.0.1:2,": "bootstrap.servers=127.0.0.1:3",
		"":                                "bootstrap.servers=127.0.0.1:1,127.0.0.1:2",
	} {
		if diff := cmp.Diff(want, client(t, flag, file).OptValue(kgo.SeedBrokers)); diff != "" {
			t.Errorf("%q and %q (-want +got):\n%s", flag, file, diff)
		}
	}
	if _, err := connect.Options(" , ", ""); err == nil {
		t.Error("no server is accepted")
	}
	if opts, err := connect.Options("127.0.0.1:1", ""); err != nil || len(opts) != 1 {
		t.Errorf("without a file: %d options, %v; want only the servers", len(opts), err)
	}
}

func TestClientIDAndTimeouts(t *testing.T) {
	cl := client(t, "127.0.0.1:1", "client.id = mover ", "request.timeout.ms: 45000", "default.api.timeout.ms 90000",
		"socket.connection.setup.timeout.ms=2000", "linger.ms=5")
	got := []any{cl.OptValue(kgo.ClientID), cl.OptValue(kgo.RequestTimeoutOverhead), cl.OptValue(kgo.RetryTimeout), cl.OptValue(kgo.DialTimeout)}
	if want := []any{"mover", 45 * time.Second, 90 * time.Second, 2 * time.Second}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPasswordIsReadAsJavaReadsIt(t *testing.T) {
	const continued = saslPlain + jaas + "\\\n  username=\"ops\" \\\n  password=\"pä ss\";\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(continued)
	kafkatest.Must(t, err)
	for name, c := range map[string]struct{ file, want string }{
		"Latin-1":         {strings.Replace(continued, "ä", "\xe4", 1), "pä ss"},
		"unicode escape":  {strings.Replace(continued, "ä", `\u00e4`, 1), "pä ss"},
		"BOM and CRLF":    {"\ufeff" + strings.ReplaceAll(continued, "\n", "\r\n"), "pä ss"},
		"UTF-16":          {utf16, "pä ss"},
		"no quotes":       {saslPlain + jaas + "username=ops password=a-b_c;", "a-b_c"},
		"single quotes":   {saslPlain + jaas + `username = 'ops' password = 'a"b' ;  `, `a"b`},
		"punctuation":     {saslPlain + jaas + `username="ops" password="${x};//=#/*";`, "${x};//=#/*"},
		"escapes":         {saslPlain + jaas + `username="ops" password="a\\"b\\\\c\\101\\t";`, "a\"b\\cA\t"},
		"comments":        {saslPlain + jaas + `/* password="old" */ username="ops" password="new"; // rotated`, "new"},
		"lower case":      {strings.ToLower(saslPlain) + jaas + `username="ops" password="x";`, "x"},
		"the last counts": {saslPlain + jaas + `username="ops" password="old";` + "\n" + jaas + `username="ops" password="new";`, "new"},
	} {
		t.Run(name, func(t *testing.T) {
			mechanisms := client(t, "127.0.0.1:1", c.file).OptValue(kgo.SASL).([]sasl.Mechanism)
			_, got, err := mechanisms[0].Authenticate(t.Context(), "")
			if want := "\x00ops\x00" + c.want; err != nil || string(got) != want {
				t.Errorf("sends %q, %v; want %q", got, err, want)
			}
		})
	}
}

func TestAFileThatIsNotTextNeverGivesAPlaintextConnection(t *testing.T) {
	in := func(e encoding.Encoding, text string) string {
		encoded, err := e.NewEncoder().String(text)
		kafkatest.Must(t, err)
		return encoded
	}
	little, big := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	const file = ssl + "ssl.key.password=" + secret + "\n"
	for name, c := range map[string]struct{ file, want string }{
		"UTF-16LE with no mark":    {in(little, file), "line 1 is not text"},
		"UTF-16BE with no mark":    {in(big, "# ours\n"+file), "line 1 is not text"},
		"UTF-16 appended to ASCII": {"client.id=a\n" + in(little, file), "line 2 is not text"},
		"UTF-32 with its mark":     {in(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), file), "line 1 is not text"},
		"EBCDIC":                   {in(charmap.CodePage037, ssl), "outside ASCII"},
		"zeros after a crash":      {strings.Repeat("\x00", 64), "line 1 is not text"},
		"two files joined":         {"client.id=a\n\ufeff" + ssl, "outside ASCII"},
		"copied from a page":       {"security.protocol\u00a0=\u00a0SSL", "outside ASCII"},
	} {
		_, err := connect.Options("127.0.0.1:1", kafkatest.File(t, c.file))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s gives %v, want an error with %q", name, err, c.want)
		}
	}
}

// stores holds one identity in every format, each locked with secret.
type stores struct {
	root                   *x509.Certificate
	identity               tls.Certificate
	jks, p12, trustP12     string // paths
	rootPEM, cert, keyPEM  string
	encryptedKey, otherPEM string
}

func newStores(t *testing.T) stores {
	t.Helper()
	authority, err := launch.NewAuthority()
	kafkatest.Must(t, err)
	identity, err := authority.Issue("ops")
	kafkatest.Must(t, err)
	other, err := authority.Issue("other")
	kafkatest.Must(t, err)
	root := authority.Certificate
	key, err := x509.MarshalPKCS8PrivateKey(identity.PrivateKey)
	kafkatest.Must(t, err)
	encrypted, err := pkcs8.MarshalPrivateKey(identity.PrivateKey, []byte(secret), nil)
	kafkatest.Must(t, err)
	p12, err := pkcs12.Modern2023.Encode(identity.PrivateKey, identity.Leaf, []*x509.Certificate{other.Leaf, root, root}, secret)
	kafkatest.Must(t, err)
	trustP12, err := pkcs12.Modern2023.EncodeTrustStore([]*x509.Certificate{root}, secret)
	kafkatest.Must(t, err)

	ks, jks := keystore.New(), new(bytes.Buffer)
	chain := []keystore.Certificate{{Type: "X.509", Content: identity.Leaf.Raw}, {Type: "X.509", Content: root.Raw}}
	kafkatest.Must(t, ks.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: chain[1]}))
	kafkatest.Must(t, ks.SetPrivateKeyEntry("ops", keystore.PrivateKeyEntry{PrivateKey: key, CertificateChain: chain}, []byte(secret)))
	kafkatest.Must(t, ks.Store(jks, []byte(secret)))
	return stores{
		root: root, identity: identity,
		jks: kafkatest.File(t, jks.String()), p12: kafkatest.File(t, string(p12)), trustP12: kafkatest.File(t, string(trustP12)),
		rootPEM: launch.PEM("CERTIFICATE", root.Raw), cert: launch.PEM("CERTIFICATE", identity.Leaf.Raw),
		keyPEM: launch.PEM("PRIVATE KEY", key), encryptedKey: launch.PEM("ENCRYPTED PRIVATE KEY", encrypted),
		otherPEM: launch.PEM("CERTIFICATE", other.Leaf.Raw),
	}
}

func TestOneFileServesAsBothStores(t *testing.T) {
	s := newStores(t)
	for name, path := range map[string]string{
		"JKS":             s.jks,
		"PKCS12":          s.p12,
		"PEM":             kafkatest.File(t, s.keyPEM, s.cert, s.rootPEM),
		"PEM in disorder": kafkatest.File(t, "Bag Attributes", s.rootPEM, s.otherPEM, s.cert, s.encryptedKey),
	} {
		t.Run(name, func(t *testing.T) {
			config := tlsConfig(t, "ssl.keystore.location="+path, "ssl.truststore.location="+path,
				"ssl.keystore.password="+secret, "ssl.truststore.password="+secret, "ssl.key.password="+secret)
			if diff := cmp.Diff([][]byte{s.identity.Leaf.Raw, s.root.Raw}, config.Certificates[0].Certificate); diff != "" {
				t.Errorf("chain (-want +got):\n%s", diff)
			}
			if _, err := s.root.Verify(x509.VerifyOptions{Roots: config.RootCAs}); err != nil || config.InsecureSkipVerify {
				t.Errorf("the authority is not what is trusted: %v", err)
			}
		})
	}
}

func TestEnabledProtocols(t *testing.T) {
	for list, want := range map[string][2]uint16{
		"TLSv1.2,TLSv1.1":  {tls.VersionTLS12, tls.VersionTLS12},
		"TLSv1.3":          {tls.VersionTLS13, 0},
		"TLSv1.2, TLSv1.3": {tls.VersionTLS12, 0},
	} {
		config := tlsConfig(t, "ssl.enabled.protocols="+list)
		if got := [2]uint16{config.MinVersion, config.MaxVersion}; got != want {
			t.Errorf("%s: versions %x, want %x", list, got, want)
		}
	}
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	s := newStores(t)
	const (
		login    = jaas + `username="ops" password="` + secret + `";`
		keyStore = ssl + "ssl.keystore.location="
		trust    = ssl + "ssl.truststore.location="
		mistyped = secret + "x"
	)
	for _, c := range []struct{ file, want string }{
		{"security.protocol=TLS", `security.protocol "TLS" is unknown`},
		{"security.protocol=", "security.protocol is empty"},
		{login, "no security.protocol"},
		{"Security.Protocol=SSL", "no security.protocol"},
		{"SECURITY_PROTOCOL=SSL", "no security.protocol"},
		{"ssl-truststore-password: " + secret, "no security.protocol"},
		{`{"security.protocol": "SSL"}`, "no security.protocol"},
		{"security.protocol=SASL_SSL\n" + login, "set sasl.mechanism to PLAIN"},
		{"security.protocol=SASL_SSL\nsasl.mechanisms=PLAIN\nsasl.username=ops\nsasl.password=" + secret, "librdkafka"},
		{"security.protocol=SASL_SSL\nsasl.mechanism=NTLM\n" + login, `"NTLM" is not supported`},
		{"security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\\\n" + login, "stray backslash"},
		{saslPlain, "sasl.jaas.config is not set"},
		{saslPlain + "sasl.jaas.config=" + secret, "does not begin with a login module"},
		{saslPlain + jaas + "\nusername=\"ops\"\npassword=\"" + secret + `";`, "with a backslash"},
		{saslPlain + jaas + `username="ops" password="` + secret, "lacks quotes"},
		{saslPlain + jaas + `username="ops" password=a ` + secret + ";", "lacks quotes"},
		{saslPlain + login + " " + secret, "does not end at its semicolon"},
		{saslPlain + jaas + `password="` + secret + `";`, "has no username"},
		{saslPlain + "config.providers=file\n" + jaas + `username="ops" password="${file:` + secret + `}";`, "config provider"},
		{"a=b\nssl.key.password=" + secret + `\uZZ`, "ine 2"},
		{"=" + secret, "key=value"},
		{"request.timeout.ms=30s", `request.timeout.ms "30s"`},
		{ssl + "ssl.enabled.protocols=TLSv1", "TLSv1.2"},
		{ssl + "ssl.endpoint.identification.algorithm=none", `"none" is unknown`},
		{ssl + "ssl.keystore.type=PKCS11", `"PKCS11" is not supported`},
		{trust + "absent.jks", `ssl.truststore.location "absent.jks"`},
		{trust + "certs\\\nssl.truststore.password=" + secret, "stray backslash"},
		{trust + s.jks + "\nssl.truststore.password=" + mistyped, "check ssl.truststore.password"},
		{trust + s.trustP12 + "\nssl.truststore.password=" + mistyped, "check ssl.truststore.password"},
		{trust + kafkatest.File(t, secret), "not JKS, PEM or a usable PKCS12"},
		{trust + kafkatest.File(t, "\xfe\xed\xfe\xed"), "damaged JKS"},
		{trust + kafkatest.File(t, s.keyPEM), "no certificate"},
		{trust + s.jks + "\nssl.truststore.certificates=x", "both"},
		{keyStore + s.p12 + "\nssl.keystore.password=" + mistyped, "check ssl.keystore.password"},
		{keyStore + s.jks + "\nssl.keystore.password=" + secret + "\nssl.key.password=" + mistyped, "check ssl.key.password"},
		{keyStore + kafkatest.File(t, s.encryptedKey, s.cert), "check ssl.key.password"},
		{keyStore + kafkatest.File(t, s.encryptedKey, s.cert) + "\nssl.key.password=" + mistyped, "check ssl.key.password"},
		{keyStore + kafkatest.File(t, s.rootPEM), "no private key"},
		{keyStore + kafkatest.File(t, s.keyPEM, s.otherPEM), "no certificate for its private key"},
		{keyStore + strings.ReplaceAll(s.keyPEM, "\n", " "), "ssl.keystore.location"},
		{ssl + "ssl.keystore.key=" + s.keyPEM, "no END line"},
	} {
		_, err := connect.Options("127.0.0.1:1", kafkatest.File(t, c.file))
		switch {
		case err == nil || !strings.Contains(err.Error(), c.want):
			t.Errorf("%s\ngives %v, want an error with %q", c.file, err, c.want)
		case strings.Contains(err.Error(), secret) || strings.Contains(err.Error(), strings.Split(s.keyPEM, "\n")[1]):
			t.Errorf("the error shows a secret: %v", err)
		}
	}
	absent := filepath.Join(t.TempDir(), "absent.properties")
	if _, err := connect.Options("127.0.0.1:1", absent); err == nil || !strings.Contains(err.Error(), absent) {
		t.Errorf("a missing file gives %v, want an error with its path", err)
	}
}
