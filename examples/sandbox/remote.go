package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/kmove/kmove/internal/launch"
)

// Order is what one call of the program asks of a sandbox that is running.
type Order struct {
	Verb    verb
	Brokers []int32
}

type verb string

const (
	kill    verb = "kill"
	start   verb = "start"
	restart verb = "restart"
)

// parseOrder reads arguments such as "restart 1 4".
func parseOrder(args []string) (order Order, ok bool) {
	order.Verb = verb(args[0])
	for _, arg := range args[1:] {
		id, err := strconv.ParseInt(arg, 10, 32)
		if err != nil {
			return order, false
		}
		order.Brokers = append(order.Brokers, int32(id))
	}
	return order, len(order.Brokers) > 0 && slices.Contains([]verb{kill, start, restart}, order.Verb)
}

// send gives the order to the sandbox at the socket, and waits until it is carried out.
func (o Order) send(socket string) error {
	client, err := rpc.Dial("unix", socket)
	if err != nil {
		return fmt.Errorf("no sandbox was started with this --socket: %w", err)
	}
	return errors.Join(client.Call("remote.Do", o, new(struct{})), client.Close())
}

// remote carries out orders on a cluster.
type remote struct {
	ctx     context.Context
	cluster *launch.Cluster
}

// serve takes orders until the listener is closed.
func (r remote) serve(listener net.Listener) error {
	server := rpc.NewServer()
	if err := server.RegisterName("remote", r); err != nil {
		return err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			server.ServeConn(conn)
		}
	}()
	return nil
}

// Do returns once all brokers know of the change. A restart has its brokers down together.
func (r remote) Do(o Order, _ *struct{}) error {
	for _, id := range o.Brokers {
		if !slices.Contains(r.cluster.Brokers(), id) {
			return fmt.Errorf("there is no broker %d; the brokers are %v", id, r.cluster.Brokers())
		}
	}
	say(fmt.Sprint(o.Verb, " ", o.Brokers))
	var started errgroup.Group
	var down []int32
	for _, id := range slices.Compact(slices.Sorted(slices.Values(o.Brokers))) {
		switch running := slices.Contains(r.cluster.Running(), id); {
		case o.Verb == kill:
			r.cluster.Kill(id)
		case running && o.Verb == restart:
			if err := r.cluster.Stop(r.ctx, id); err != nil {
				return err
			}
			down = append(down, id)
		case !running:
			down = append(down, id)
		}
	}
	for _, id := range down {
		started.Go(func() error { return r.cluster.Restart(r.ctx, id) })
	}
	if err := started.Wait(); err != nil {
		return err
	}
	return r.cluster.Settle(r.ctx)
}
