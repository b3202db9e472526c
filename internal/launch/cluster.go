// Package launch runs real Apache Kafka on loopback, for tests and the sandbox.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
)

const controllerID = 1000

// Config describes a cluster.
type Config struct {
	// Brokers is how many to start. Their ids count from 1, and each has two log dirs.
	Brokers int
	// Racks are dealt to the brokers in turn. Empty means no racks.
	Racks []string
	// Properties are added to the configuration of every Kafka node, and win over the launcher's.
	Properties map[string]string
	// JavaOptions, if set, returns extra options for a broker's JVM, such as a
	// system property or -javaagent. It is called at each start of that broker.
	JavaOptions func(broker int32) []string
	// Secure adds an authorizer, and listeners for TLS and SASL beside the
	// plaintext one, on which everyone is a super user.
	Secure bool
	// TakeTurns waits until no other cluster on this machine that set it is running.
	TakeTurns bool
	// Notify, if set, is told before a wait that may be long.
	Notify func(string)
}

// Cluster is a set of brokers and their controller, or their ZooKeeper. It is
// safe for concurrent use. Methods panic on a broker id that it does not have.
type Cluster struct {
	*Installation
	// Authority signs the certificates of a secured cluster and of its users.
	Authority *Authority

	config     Config
	id         string
	dir        string
	turn       io.Closer
	addrs      map[string]bool
	controller *node
	brokers    []*node

	mu sync.Mutex // guards the nodes' processes
}

// Start starts a cluster and returns when every broker knows all the others.
// The cluster runs until Close, whatever becomes of ctx; on Linux it also ends
// when this program is killed.
func (in *Installation) Start(ctx context.Context, config Config) (*Cluster, error) {
	if config.Brokers < 1 || config.Brokers >= controllerID {
		return nil, fmt.Errorf("cannot start %d brokers; ask for 1 to %d", config.Brokers, controllerID-1)
	}
	c := &Cluster{Installation: in, config: config, id: newUUID(), addrs: map[string]bool{}}
	if err := c.boot(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting Kafka %s: %w", in.Version, err), c.discard())
	}
	return c, nil
}

func (c *Cluster) boot(ctx context.Context) (err error) {
	if err := c.makeDir(ctx); err != nil {
		return err
	}
	if c.Authority, err = NewAuthority(); err != nil {
		return err
	}
	if c.controller, err = c.newNode(controllerID, "controller", 1); err != nil {
		return err
	}
	for id := 1; id <= c.config.Brokers; id++ {
		n, err := c.newNode(int32(id), "broker"+strconv.Itoa(id), 2)
		if err != nil {
			return err
		}
		if err := c.formatBroker(n); err != nil {
			return err
		}
		c.brokers = append(c.brokers, n)
	}
	for _, n := range c.nodes() {
		p, err := c.properties(n)
		if err != nil {
			return err
		}
		if err := p.write(n.configFile()); err != nil {
			return err
		}
	}
	if !c.Version.ZooKeeper() {
		out, err := c.Tool(ctx, "StorageTool", "format", "--cluster-id", c.id, "--config", c.controller.configFile())
		if err != nil {
			return err
		}
		if out.Code != 0 {
			return fmt.Errorf("formatting the controller:\n%s%s", out.Stdout, out.Stderr)
		}
	}
	if err := c.StartAll(ctx); err != nil || !c.config.Secure {
		return err
	}
	return c.addSCRAMUsers(ctx)
}

// TakeTurn waits for the machine-wide lock of Config.TakeTurns, and holds it until
// the result is closed. If it has to wait it tells notify, which may be nil.
func TakeTurn(ctx context.Context, notify func(string)) (io.Closer, error) {
	return takeLock(ctx, filepath.Join(os.TempDir(), "kmove-kafka.lock"), func() {
		if notify != nil {
			notify("waiting for another test cluster on this machine to stop")
		}
	})
}

func (c *Cluster) makeDir(ctx context.Context) (err error) {
	prefix := "kmove-kafka-"
	if c.config.TakeTurns {
		if c.turn, err = TakeTurn(ctx, c.config.Notify); err != nil {
			return err
		}
		// It is our turn, so any other such folder is from a run that was killed.
		prefix = "kmove-test-kafka-"
		stale, _ := filepath.Glob(filepath.Join(os.TempDir(), prefix+"*"))
		for _, dir := range stale {
			_ = os.RemoveAll(dir) // it may be another user's
		}
	}
	c.dir, err = os.MkdirTemp("", prefix)
	return err
}

func (c *Cluster) nodes() []*node {
	if c.controller == nil {
		return nil
	}
	return append([]*node{c.controller}, c.brokers...)
}

// Close ends every process and deletes the cluster's data.
func (c *Cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The data is about to go, so an orderly exit is worth its time only for an archive.
	for _, n := range slices.Backward(c.nodes()) {
		if c.recording(n) {
			ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
			_ = n.stop(ctx)
			cancel()
		}
	}
	return c.discard()
}

func (c *Cluster) discard() error {
	for _, n := range c.nodes() {
		n.kill()
	}
	err := os.RemoveAll(c.dir)
	if c.turn != nil {
		err = errors.Join(err, c.turn.Close())
		c.turn = nil
	}
	return err
}

// Brokers returns the ids of all brokers, running or not.
func (c *Cluster) Brokers() []int32 {
	ids := make([]int32, len(c.brokers))
	for i, n := range c.brokers {
		ids[i] = n.id
	}
	return ids
}

// Addrs returns the plaintext address of every broker, in the order of their ids.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.brokers))
	for i, n := range c.brokers {
		addrs[i] = n.addr
	}
	return addrs
}

// ControllerAddr returns the address of the KRaft controller, or of ZooKeeper.
func (c *Cluster) ControllerAddr() string { return c.controller.addr }

// LogDirs returns a broker's two log dirs, spelled as the broker spells them.
func (c *Cluster) LogDirs(broker int32) []string { return slices.Clone(c.brokers[broker-1].logDirs) }

// Running returns the ids of the brokers that have not been stopped or killed.
func (c *Cluster) Running() []int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(c.Brokers(), func(id int32) bool { return c.brokers[id-1].process == nil })
}

// Stop shuts a broker down in order, and returns once the others know that it is gone.
func (c *Cluster) Stop(ctx context.Context, broker int32) error {
	if err := c.locked(func() error { return c.brokers[broker-1].stop(ctx) }); err != nil {
		return err
	}
	return c.Settle(ctx)
}

// Kill ends a broker without warning. The others take it for alive for some six
// seconds more; Settle waits for that.
func (c *Cluster) Kill(broker int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.brokers[broker-1].kill()
}

// Wipe kills a broker and gives it empty disks, for the next Restart.
func (c *Cluster) Wipe(broker int32) error {
	c.Kill(broker)
	return c.formatBroker(c.brokers[broker-1])
}

// Restart starts a broker that was stopped, killed or wiped, and returns once
// every broker lists it. Its replicas may not be in sync yet.
func (c *Cluster) Restart(ctx context.Context, broker int32) error {
	return c.startAndSettle(ctx, c.brokers[broker-1])
}

// StartAll starts whatever is not running, and waits as Restart does.
func (c *Cluster) StartAll(ctx context.Context) error { return c.startAndSettle(ctx, c.nodes()...) }

// RestartController kills the KRaft controller, or ZooKeeper, starts it again
// and returns once it answers.
func (c *Cluster) RestartController(ctx context.Context) error {
	c.mu.Lock()
	c.controller.kill()
	c.mu.Unlock()
	return c.startAndSettle(ctx, c.controller)
}

func (c *Cluster) startAndSettle(ctx context.Context, nodes ...*node) error {
	for _, n := range nodes {
		if err := c.locked(func() error { return c.startNode(n) }); err != nil {
			return err
		}
	}
	return c.Settle(ctx)
}

func (c *Cluster) locked(f func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return f()
}
