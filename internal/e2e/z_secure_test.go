package e2e

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/internal/launch"
	"github.com/kmove/kmove/reassign/connect"
)

// TestSecured runs everything that needs TLS, SASL or ACLs on one cluster of two brokers.
func TestSecured(t *testing.T) {
	cluster := kafkatest.Dedicated(t, launch.Config{Brokers: 2, Secure: true}).Cluster
	for _, sub := range []struct {
		name string
		run  func(*testing.T, *kafkatest.Kafka)
	}{
		{"SASL mechanisms", securedMechanisms},
		{"store formats", securedStores},
		{"host name check", securedHostNames},
		{"ACLs bind the ordinary user", securedACLs},
		{"the documented ACLs suffice, and hide no replica from a drain", securedDrain},
	} {
		t.Run(sub.name, func(t *testing.T) { sub.run(t, kafkatest.On(t, cluster)) })
	}
}

// securedClient connects as the example programs do.
func securedClient(t *testing.T, bootstrap, propertiesFile string) *kgo.Client {
	t.Helper()
	opts, err := connect.Options(bootstrap, propertiesFile)
	kafkatest.Must(t, err)
	client, err := kgo.NewClient(opts...)
	kafkatest.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// securedCall makes a call that the broker allows only to a user whom it has recognised.
func securedCall(t *testing.T, bootstrap, propertiesFile string) error {
	t.Helper()
	seed := securedClient(t, bootstrap, propertiesFile).SeedBrokers()[0]
	resp, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(t.Context(), seed)
	if err == nil && len(resp.Dirs) == 0 {
		err = kerr.ClusterAuthorizationFailed // older brokers do not say so
	}
	return err
}

func securedTrust(t *testing.T, authority *launch.Authority) string {
	return "ssl.truststore.type=PEM\nssl.truststore.location=" + kafkatest.File(t, launch.PEM("CERTIFICATE", authority.Certificate.Raw))
}

func securedMechanisms(t *testing.T, k *kafkatest.Kafka) {
	for _, protocol := range []launch.Protocol{launch.SASLPlaintext, launch.SASLSSL} {
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
			login := func(password string) error {
				return securedCall(t, k.Cluster.SecureAddr(protocol), kafkatest.File(t,
					"security.protocol="+string(protocol), "sasl.mechanism="+mechanism, securedTrust(t, k.Cluster.Authority),
					fmt.Sprintf("sasl.jaas.config=LoginModule required \\\n  username=%q \\\n  password=%q;", launch.SuperUser, password)))
			}
			if err := login(k.Cluster.Password(launch.SuperUser)); err != nil {
				t.Errorf("%s over %s: %v", mechanism, protocol, err)
			}
			if err := login("mistyped"); !errors.Is(err, kerr.SaslAuthenticationFailed) || strings.Contains(err.Error(), "mistyped") {
				t.Errorf("%s over %s with a wrong password: %v", mechanism, protocol, err)
			}
		}
	}
}

func securedStores(t *testing.T, k *kafkatest.Kafka) {
	root := k.Cluster.Authority.Certificate
	identity, err := k.Cluster.Authority.Issue(launch.SuperUser)
	kafkatest.Must(t, err)
	plain, err := x509.MarshalPKCS8PrivateKey(identity.PrivateKey)
	kafkatest.Must(t, err)
	encrypted, err := pkcs8.MarshalPrivateKey(identity.PrivateKey, []byte("key-secret"), nil)
	kafkatest.Must(t, err)
	pfx, err := pkcs12.Modern2023.Encode(identity.PrivateKey, identity.Leaf, []*x509.Certificate{root}, "store-secret")
	kafkatest.Must(t, err)
	rootPEM, certPEM := launch.PEM("CERTIFICATE", root.Raw), launch.PEM("CERTIFICATE", identity.Leaf.Raw)
	continued := strings.NewReplacer("\n", " \\\n  ")
	inline := func(pem string) string { return continued.Replace(strings.TrimSpace(pem)) }

	// Java's keytool writes these, as it does users' stores.
	keytool := func(storeType string, args ...string) string {
		path := filepath.ToSlash(filepath.Join(t.TempDir(), "store"))
		program := "keytool"
		if home := os.Getenv("JAVA_HOME"); home != "" {
			program = filepath.Join(home, "bin", program)
		}
		out := kafkatest.Run(t, program, append(args, "-J-XX:TieredStopAtLevel=1", "-noprompt",
			"-keystore", path, "-storetype", storeType, "-storepass", "store-secret")...)
		if out.Code != 0 {
			t.Fatalf("keytool %v: %s%s", args, out.Stdout, out.Stderr)
		}
		return path
	}
	javaStores := func(storeType, keyPassword string) []string {
		return []string{
			"ssl.truststore.type=" + storeType, "ssl.truststore.password=store-secret",
			"ssl.truststore.location=" + keytool(storeType, "-importcert", "-file", kafkatest.File(t, rootPEM)),
			"ssl.keystore.type=" + storeType, "ssl.keystore.password=store-secret", "ssl.key.password=" + keyPassword,
			"ssl.keystore.location=" + keytool(storeType, "-importkeystore", "-srckeystore", kafkatest.File(t, string(pfx)),
				"-srcstorepass", "store-secret", "-srcalias", "1", "-destkeypass", keyPassword),
		}
	}
	jks := javaStores("JKS", "key-secret")
	for name, lines := range map[string][]string{
		"JKS":                           jks,
		"JKS, trusted with no password": append(slices.Clone(jks), "ssl.truststore.password="),
		"PKCS12":                        javaStores("PKCS12", "store-secret"),
		"PEM files, encrypted key": {
			securedTrust(t, k.Cluster.Authority), "ssl.keystore.type=PEM", "ssl.key.password=key-secret",
			"ssl.keystore.location=" + kafkatest.File(t, launch.PEM("ENCRYPTED PRIVATE KEY", encrypted), certPEM, rootPEM),
		},
		"PEM inline": {
			"ssl.truststore.type=PEM", "ssl.truststore.certificates=" + inline(rootPEM),
			"ssl.keystore.type=PEM", "ssl.keystore.certificate.chain=" + inline(certPEM),
			"ssl.keystore.key=" + inline(launch.PEM("PRIVATE KEY", plain)),
		},
	} {
		if err := securedCall(t, k.Cluster.SecureAddr(launch.SSL), kafkatest.File(t, append(lines, "security.protocol=SSL")...)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	anonymous := kafkatest.File(t, "security.protocol=SSL", securedTrust(t, k.Cluster.Authority))
	if securedCall(t, k.Cluster.SecureAddr(launch.SSL), anonymous) == nil {
		t.Error("the broker served a client that has no certificate")
	}
}

func securedHostNames(t *testing.T, k *kafkatest.Kafka) {
	addr, file := k.Login(launch.SuperUser)
	login, err := os.ReadFile(file)
	kafkatest.Must(t, err)
	byName := strings.Replace(addr, "127.0.0.1", "localhost", 1) // which the certificate does not list
	if err := securedCall(t, byName, file); !errors.As(err, new(x509.HostnameError)) {
		t.Errorf("by default: %v, want the host name refused", err)
	}
	const off = "ssl.endpoint.identification.algorithm="
	if err := securedCall(t, byName, kafkatest.File(t, string(login), off)); err != nil {
		t.Errorf("with the check off: %v", err)
	}
	stranger, err := launch.NewAuthority()
	kafkatest.Must(t, err)
	err = securedCall(t, byName, kafkatest.File(t, string(login), off, securedTrust(t, stranger)))
	if !errors.As(err, new(x509.UnknownAuthorityError)) {
		t.Errorf("with the check off and another authority trusted: %v, want the chain refused", err)
	}
}

func securedACLs(t *testing.T, k *kafkatest.Kafka) {
	shown, hidden := k.Topic([][]int32{{1}}), k.Topic([][]int32{{1}})
	bootstrap, file := k.Login(launch.User)
	k.Allow()
	if err := securedCall(t, bootstrap, file); !errors.Is(err, kerr.ClusterAuthorizationFailed) {
		t.Errorf("without ACLs: %v, want a refusal", err)
	}

	k.Allow(
		kafkatest.ACL{Operation: kmsg.ACLOperationDescribe, Type: kmsg.ACLResourceTypeCluster},
		kafkatest.ACL{Operation: kmsg.ACLOperationDescribe, Type: kmsg.ACLResourceTypeTopic, Name: shown})
	admin := kadm.NewClient(securedClient(t, bootstrap, file))
	topics, err := admin.ListTopics(t.Context())
	kafkatest.Must(t, err)
	if got := topics.Names(); !slices.Equal(got, []string{shown}) {
		t.Errorf("metadata lists %v, want only %s", got, shown)
	}
	dirs, err := admin.DescribeBrokerLogDirs(t.Context(), 1, nil)
	kafkatest.Must(t, err)
	if _, ok := dirs.LookupPartition(hidden, 0); !ok {
		t.Errorf("the log dirs do not show %s, so they cannot reveal hidden topics", hidden)
	}
}
