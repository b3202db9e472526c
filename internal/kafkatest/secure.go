package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/launch"
)

// File writes lines to a new file that goes when the test ends, and returns its
// path, with forward slashes so that it can stand in a properties file.
func File(t testing.TB, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	Must(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return filepath.ToSlash(path)
}

// Login returns the bootstrap address and the client properties file with which
// a user reaches a secured cluster over TLS with SCRAM.
func (k *Kafka) Login(user string) (bootstrap, propertiesFile string) {
	k.t.Helper()
	return k.Cluster.SecureAddr(launch.SASLSSL), File(k.t,
		"security.protocol=SASL_SSL",
		"ssl.truststore.type=PEM",
		"ssl.truststore.location="+File(k.t, launch.PEM("CERTIFICATE", k.Cluster.Authority.Certificate.Raw)),
		"sasl.mechanism=SCRAM-SHA-512",
		fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q;",
			user, k.Cluster.Password(user)))
}

// KDC starts a Kerberos KDC until the test ends, and points KRB5_CONFIG at it. It
// skips the test if MIT Kerberos is missing, unless CI=true, when that is a failure.
func KDC(t testing.TB) *launch.KDC {
	t.Helper()
	kdc, err := launch.StartKDC(t.Context(), t.TempDir())
	if errors.Is(err, launch.ErrUnavailable) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	Must(t, err)
	t.Cleanup(kdc.Close)
	t.Setenv("KRB5_CONFIG", kdc.ConfigFile())
	t.Setenv("KAFKA_OPTS", "") // which could name another krb5.conf
	return kdc
}

// ACL allows an operation on a resource. The name "*" stands for all of its
// type, and the cluster needs none.
type ACL struct {
	Operation kmsg.ACLOperation
	Type      kmsg.ACLResourceType
	Name      string
}

// Allow replaces the ACLs of launch.User on a secured cluster, and returns once
// every broker enforces the new ones.
func (k *Kafka) Allow(acls ...ACL) {
	k.t.Helper()
	principal := "User:" + launch.User
	drop := kmsg.NewPtrDeleteACLsRequest()
	drop.Filters = []kmsg.DeleteACLsRequestFilter{{
		Principal: &principal, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}
	dropped, err := drop.RequestWith(k.t.Context(), k.client)
	Must(k.t, err)
	Must(k.t, kerr.ErrorForCode(dropped.Results[0].ErrorCode))
	k.awaitACLs(principal, 0)

	for _, acl := range acls {
		creation := kmsg.CreateACLsRequestCreation{
			Principal: principal, Host: "*", Operation: acl.Operation, PermissionType: kmsg.ACLPermissionTypeAllow,
			ResourceType: acl.Type, ResourceName: acl.Name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		}
		if acl.Type == kmsg.ACLResourceTypeCluster {
			creation.ResourceName = "kafka-cluster"
		}
		create := kmsg.NewPtrCreateACLsRequest()
		create.Creations = append(create.Creations, creation)
		created, err := create.RequestWith(k.t.Context(), k.client)
		Must(k.t, err)
		Must(k.t, kerr.ErrorForCode(created.Results[0].ErrorCode))
	}
	k.awaitACLs(principal, len(acls))
}

func (k *Kafka) awaitACLs(principal string, want int) {
	k.t.Helper()
	req := kmsg.NewPtrDescribeACLsRequest()
	req.Principal, req.ResourceType, req.ResourcePatternType = &principal, kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	req.Operation, req.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	Eventually(k.t, func(ctx context.Context) error {
		for _, broker := range k.Cluster.Running() {
			resp, err := req.RequestWith(ctx, k.Broker(broker))
			if err != nil {
				return err
			}
			got := 0
			for _, resource := range resp.Resources {
				got += len(resource.ACLs)
			}
			if err := kerr.ErrorForCode(resp.ErrorCode); err != nil || got != want {
				return errors.Join(err, fmt.Errorf("broker %d has %d ACLs, not %d", broker, got, want))
			}
		}
		return nil
	})
}
