package launch

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// The users of a secured cluster. They log in with SASL and Cluster.Password, or
// with a certificate from Cluster.Authority.
const (
	SuperUser = "admin"    // may do anything
	User      = "operator" // may do only what ACLs allow
)

// Protocol is a value of security.protocol. A secured cluster has a listener for each.
type Protocol string

// The secured protocols.
const (
	SSL           Protocol = "SSL" // demands a client certificate
	SASLPlaintext Protocol = "SASL_PLAINTEXT"
	SASLSSL       Protocol = "SASL_SSL"
)

var protocols = []Protocol{SSL, SASLPlaintext, SASLSSL}

// SecureAddr returns the address at which broker 1 of a secured cluster speaks a protocol.
func (c *Cluster) SecureAddr(protocol Protocol) string { return c.brokers[0].secureAddrs[protocol] }

// Password returns a user's password on a secured cluster.
func (c *Cluster) Password(user string) string { return user + "-" + c.id }

// secure adds an authorizer and, for a broker, the secured listeners to a node's properties.
func (c *Cluster) secure(n *node, p properties) error {
	p["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	if c.Version.ZooKeeper() {
		p["authorizer.class.name"] = "kafka.security.authorizer.AclAuthorizer"
	}
	// The nodes, and tests that set things up, use the plaintext listeners.
	p["super.users"] = "User:ANONYMOUS;User:" + SuperUser
	if n == c.controller {
		return nil
	}
	identity, err := c.Authority.Issue(n.name)
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(identity.PrivateKey)
	if err != nil {
		return err
	}
	p["ssl.keystore.type"], p["ssl.truststore.type"] = "PEM", "PEM"
	p["ssl.keystore.key"] = PEM("PRIVATE KEY", key)
	p["ssl.keystore.certificate.chain"] = PEM("CERTIFICATE", identity.Leaf.Raw)
	p["ssl.truststore.certificates"] = PEM("CERTIFICATE", c.Authority.Certificate.Raw)
	p["ssl.principal.mapping.rules"] = "RULE:^CN=(.*)$/$1/"
	p["listener.name.ssl.ssl.client.auth"] = "required"
	p["sasl.enabled.mechanisms"] = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"

	n.secureAddrs = map[Protocol]string{}
	for _, protocol := range protocols {
		if n.secureAddrs[protocol], err = freeAddr(c.addrs); err != nil {
			return err
		}
		p["listeners"] += fmt.Sprintf(",%s://%s", protocol, n.secureAddrs[protocol])
		p["listener.security.protocol.map"] += fmt.Sprintf(",%[1]s:%[1]s", protocol)
		if protocol == SSL {
			continue
		}
		listener := "listener.name." + strings.ToLower(string(protocol))
		p[listener+".plain.sasl.jaas.config"] = fmt.Sprintf(
			"org.apache.kafka.common.security.plain.PlainLoginModule required user_%s=%q user_%s=%q;",
			SuperUser, c.Password(SuperUser), User, c.Password(User))
		for _, mechanism := range []string{".scram-sha-256", ".scram-sha-512"} {
			p[listener+mechanism+".sasl.jaas.config"] = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
		}
	}
	return nil
}

// addSCRAMUsers stores the users' SCRAM credentials, and waits until every broker accepts them.
func (c *Cluster) addSCRAMUsers(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...))
	if err != nil {
		return err
	}
	defer client.Close()
	var login sasl.Mechanism
	for _, user := range []string{User, SuperUser} {
		// One request may name a user only once.
		for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
			credential := kadm.UpsertSCRAM{User: user, Mechanism: mechanism, Iterations: 4096, Password: c.Password(user)}
			altered, err := kadm.NewClient(client).AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{credential})
			if err := errors.Join(err, altered.Error()); err != nil {
				return fmt.Errorf("adding SCRAM user %s: %w", user, err)
			}
		}
		login = scram.Auth{User: user, Pass: c.Password(user)}.AsSha512Mechanism()
	}
	// Brokers learn the credentials in order, so the last one, the super user's, stands for all.
	return c.await(ctx, func(ctx context.Context) error {
		for _, n := range c.brokers {
			if err := sees(ctx, c.Brokers(), kgo.SeedBrokers(n.secureAddrs[SASLPlaintext]), kgo.SASL(login)); err != nil {
				return err
			}
		}
		return nil
	})
}
