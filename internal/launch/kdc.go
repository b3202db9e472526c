package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Realm is the Kerberos realm of every KDC.
const Realm = "KMOVE.TEST"

// KDC is MIT's Kerberos key distribution center, running on loopback with a database of its own.
type KDC struct {
	dir     string
	process *process
}

// kerberosConfig serves both the KDC and its clients, and makes neither of them ask DNS.
const kerberosConfig = `[libdefaults]
  default_realm = %[1]s
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  udp_preference_limit = 1
[kdcdefaults]
  kdc_listen = %[2]s
  kdc_tcp_listen = %[2]s
[realms]
  %[1]s = {
    kdc = %[2]s
    database_name = %[3]s/principals
    key_stash_file = %[3]s/stash
  }
[logging]
  default = FILE:%[3]s/log
`

// StartKDC starts a KDC that keeps its files in dir, and returns once it listens.
// If MIT Kerberos is not installed, the error is ErrUnavailable.
func StartKDC(ctx context.Context, dir string) (*KDC, error) {
	k := &KDC{dir: dir}
	addr, err := freeAddr(map[string]bool{})
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(k.ConfigFile(), fmt.Appendf(nil, kerberosConfig, Realm, addr, dir), 0o600); err != nil {
		return nil, err
	}
	if err := k.run(ctx, "kdb5_util", "create", "-s", "-P", newUUID()); err != nil {
		return nil, err
	}
	cmd, err := k.command(context.WithoutCancel(ctx), "krb5kdc", "-n")
	if err != nil {
		return nil, err
	}
	if k.process, err = spawn(cmd, func() {}); err != nil {
		return nil, err
	}
	for !k.process.ended() && ctx.Err() == nil {
		if conn, err := net.Dial("tcp", addr); err == nil {
			return k, conn.Close()
		}
		time.Sleep(20 * time.Millisecond)
	}
	k.Close()
	return nil, errors.Join(fmt.Errorf("the KDC did not start:\n%s", k.log()), ctx.Err())
}

// Close ends the KDC.
func (k *KDC) Close() { k.process.kill() }

// ConfigFile returns the path of the krb5.conf with which clients find the KDC.
func (k *KDC) ConfigFile() string { return filepath.Join(k.dir, "krb5.conf") }

// AddPrincipal adds a principal whose tickets last for life, and returns the path of its keytab.
func (k *KDC) AddPrincipal(ctx context.Context, name string, life time.Duration) (string, error) {
	err := k.run(ctx, "kadmin.local", "addprinc", "-randkey", "+requires_preauth", "-maxlife", fmt.Sprintf("%.0fs", life.Seconds()), name)
	if err != nil {
		return "", err
	}
	return k.Rotate(ctx, name)
}

// Rotate gives a principal new keys, and returns the path of a new keytab that holds only those.
func (k *KDC) Rotate(ctx context.Context, name string) (string, error) {
	keytab := filepath.Join(k.dir, newUUID()+".keytab")
	return keytab, k.run(ctx, "kadmin.local", "ktadd", "-k", keytab, name)
}

// Logins returns how many times a principal has proved its key to the KDC.
func (k *KDC) Logins(name string) int {
	n := 0
	for line := range strings.Lines(k.log()) {
		if strings.Contains(line, "AS_REQ") && strings.Contains(line, "ISSUE") && strings.Contains(line, " "+name+"@") {
			n++
		}
	}
	return n
}

func (k *KDC) log() string {
	text, _ := os.ReadFile(filepath.Join(k.dir, "log")) // absent until there is something to say
	return string(text)
}

func (k *KDC) run(ctx context.Context, program string, args ...string) error {
	cmd, err := k.command(ctx, program, args...)
	if err != nil {
		return err
	}
	return succeed(cmd)
}

func (k *KDC) command(ctx context.Context, program string, args ...string) (*exec.Cmd, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		// Debian leaves this folder out of the PATH of ordinary users.
		path, err = exec.LookPath("/usr/sbin/" + program)
	}
	if err != nil {
		return nil, fmt.Errorf("%w with Kerberos: %s is missing; install krb5-kdc and krb5-admin-server", ErrUnavailable, program)
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.ConfigFile(), "KRB5_KDC_PROFILE="+k.ConfigFile())
	return cmd, nil
}
