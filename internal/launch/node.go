package launch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// node is a broker, the KRaft controller or ZooKeeper.
type node struct {
	id          int32
	name        string
	dir         string // holds its configuration, its output and its log dirs
	addr        string
	secureAddrs map[Protocol]string
	logDirs     []string
	process     *process // nil while the node is meant to be down
}

func (n *node) configFile() string { return filepath.Join(n.dir, "server.properties") }
func (n *node) outputFile() string { return filepath.Join(n.dir, "server.log") }

func (c *Cluster) newNode(id int32, name string, logDirs int) (*node, error) {
	addr, err := freeAddr(c.addrs)
	if err != nil {
		return nil, err
	}
	n := &node{id: id, name: name, dir: filepath.Join(c.dir, name), addr: addr}
	for i := range logDirs {
		n.logDirs = append(n.logDirs, filepath.Join(n.dir, "data"+strconv.Itoa(i+1)))
	}
	return n, os.Mkdir(n.dir, 0o700)
}

// freeAddr picks a port below the range that systems hand to outgoing
// connections, one of which could otherwise take it while its broker is down.
// It avoids the addresses that are taken, and adds its own to them.
func freeAddr(taken map[string]bool) (string, error) {
	var err error
	for range 1000 {
		var l net.Listener
		if l, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(20000+rand.IntN(12000))); err != nil {
			continue
		}
		addr := l.Addr().String()
		if err = l.Close(); err == nil && !taken[addr] {
			taken[addr] = true
			return addr, nil
		}
	}
	return "", errors.Join(errors.New("no free port on 127.0.0.1"), err)
}

func (c *Cluster) archiveName(n *node) string {
	if n == c.controller {
		return "controller"
	}
	return "broker"
}

// recording reports whether the node's orderly exit would write a class-data archive.
// A broker with options of its own writes none, because a JVM with an agent refuses to.
func (c *Cluster) recording(n *node) bool {
	return (n == c.controller || n.id == 1 && c.config.JavaOptions == nil) && !exists(c.archivePath(c.archiveName(n)))
}

func (c *Cluster) startNode(n *node) error {
	if n.process != nil && !n.process.ended() {
		return nil
	}
	out, err := os.OpenFile(n.outputFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	class := "kafka.Kafka"
	if n == c.controller && c.Version.ZooKeeper() {
		class = "org.apache.zookeeper.server.ZooKeeperServerMain"
	}
	var options []string
	if n != c.controller && c.config.JavaOptions != nil {
		options = c.config.JavaOptions(n.id)
	}
	n.process, err = c.start(context.Background(), jvm{
		args:   slices.Concat(options, []string{class, n.configFile()}),
		stdout: out, stderr: out,
		archive: c.archiveName(n), record: c.recording(n),
	})
	return errors.Join(err, out.Close())
}

// stop shuts the node down in order, or kills it if ctx ends first or the system has no SIGTERM.
func (n *node) stop(ctx context.Context) error {
	defer n.kill()
	if n.process == nil || n.process.cmd.Process.Signal(syscall.SIGTERM) != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	select {
	case <-n.process.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s was killed because it did not shut down: %w\n%s", n.name, ctx.Err(), n.lastWords())
	}
}

func (n *node) kill() {
	if n.process != nil {
		n.process.kill()
		n.process = nil
	}
}

// lastWords returns the end of the node's output.
func (n *node) lastWords() string {
	out, err := os.ReadFile(n.outputFile())
	if err != nil {
		return err.Error()
	}
	lines := strings.SplitAfter(string(out), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "")
}
