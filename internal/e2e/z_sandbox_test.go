//go:build unix

package e2e

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/kafkatest"
)

func TestSandboxServesRecordsUntilTerminated(t *testing.T) {
	kafkatest.Require(t)
	program, data := kafkatest.Example(t, "sandbox"), t.TempDir()
	socket := filepath.Join(data, "socket")
	kafkatest.Vacate(t)
	sandbox := exec.CommandContext(t.Context(), program, "--brokers", "3", "--socket", socket)
	sandbox.Env = append(os.Environ(), "TMPDIR="+data)
	sandbox.Stderr = t.Output()
	sandbox.Cancel = func() error { return sandbox.Process.Signal(syscall.SIGTERM) }
	stdout, err := sandbox.StdoutPipe()
	kafkatest.Must(t, err)
	kafkatest.Must(t, sandbox.Start())
	t.Cleanup(func() { _ = sandbox.Wait() })
	bootstrap, err := bufio.NewReader(stdout).ReadString('\n')
	kafkatest.Must(t, err)

	client, err := kgo.NewClient(kgo.SeedBrokers(strings.TrimSpace(bootstrap)))
	kafkatest.Must(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	metadata, err := admin.Metadata(t.Context())
	kafkatest.Must(t, err)
	dirs, err := admin.DescribeAllLogDirs(t.Context(), nil)
	kafkatest.Must(t, err)
	// Two brokers have records, so each has a copy of all.
	for broker, wantMB := range map[int32]int64{1: 100, 2: 100, 3: 0} {
		if len(dirs[broker]) != 2 || dirs[broker].Size()/1e6 != wantMB {
			t.Errorf("broker %d has %d bytes in %d dirs, want %d MB in 2", broker, dirs[broker].Size(), len(dirs[broker]), wantMB)
		}
	}

	if out := kafkatest.Run(t, program, "--socket", socket, "kill", "4"); out.Code != 1 || !strings.Contains(out.Stderr, "no broker 4") {
		t.Errorf("killing a broker that does not exist gave %+v", out)
	}
	for _, step := range []struct {
		verb string
		live int
	}{{"kill", 2}, {"restart", 3}} {
		out := kafkatest.Run(t, program, "--socket", socket, step.verb, "3")
		live, err := client.SeedBrokers()[0].Request(t.Context(), kmsg.NewPtrMetadataRequest())
		kafkatest.Must(t, err)
		if got := len(live.(*kmsg.MetadataResponse).Brokers); out.Code != 0 || got != step.live {
			t.Errorf("%s gave %+v and left %d brokers, want %d", step.verb, out, got, step.live)
		}
	}

	kafkatest.Must(t, sandbox.Process.Signal(syscall.SIGTERM))
	kafkatest.Must(t, sandbox.Wait())
	for _, b := range metadata.Brokers {
		if conn, err := net.Dial("tcp", net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))); err == nil {
			t.Errorf("broker %d is still running", b.NodeID)
			kafkatest.Must(t, conn.Close())
		}
	}
	if left, _ := filepath.Glob(filepath.Join(data, "kmove-*")); len(left) > 0 {
		t.Errorf("the sandbox left %v behind", left)
	}
}

func TestSandboxRefusesAWrongCall(t *testing.T) {
	out := kafkatest.Run(t, kafkatest.Example(t, "sandbox"), "--brokers", "1")
	if out.Code != 2 || out.Stdout != "" || !strings.Contains(out.Stderr, "from 2 to") {
		t.Errorf("got %+v, want exit code 2 and the range of brokers", out)
	}
}
