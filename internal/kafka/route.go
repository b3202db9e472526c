package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/admin"
)

const (
	// brief bounds a small request that a broker answers by itself.
	brief = 5 * time.Second
	// consensus bounds a small request that the controller must answer.
	consensus = 10 * time.Second
	// lengthy bounds a request about everything.
	lengthy = time.Minute
	// stagger is the head start that a broker gets before the next is tried too.
	stagger = 500 * time.Millisecond
)

// sized adds to a bound the time for n items.
func sized(bound time.Duration, n int) time.Duration {
	return min(bound+time.Duration(n)*2*time.Millisecond, lengthy)
}

func millis(d time.Duration) int32 { return int32(d.Milliseconds()) }

var errNoReply = errors.New("no reply")

// exchange sends one request, and a second time if it fails at once, as it does
// on a connection that the broker closed since its last use.
func exchange(ctx context.Context, to kmsg.Requestor, req kmsg.Request, bound time.Duration) (kmsg.Response, error) {
	bounded, cancel := context.WithTimeout(ctx, bound)
	defer cancel()
	began := time.Now()
	resp, err := to.Request(bounded, req)
	if err != nil && bounded.Err() == nil && time.Since(began) < brief && LoginFailure(err) == nil {
		resp, err = to.Request(bounded, req)
	}
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		// Not wrapped: it would pass for the end of the caller's own context.
		err = fmt.Errorf("%w in %v", errNoReply, bound)
	}
	return resp, err
}

// ask sends a request to one broker, or to the reader for [admin.AnyBroker].
func ask[R kmsg.Response](ctx context.Context, d *Driver, broker int32, req kmsg.Request, bound time.Duration) (R, error) {
	if d.only != nil {
		return askNode[R](ctx, d.only, req, bound)
	}
	var none R
	if broker == admin.AnyBroker {
		resp, _, err := askReader[R](ctx, d, req, bound)
		return resp, err
	}
	resp, err := exchange(ctx, d.client.Broker(int(broker)), req, bound)
	if err == nil {
		err = checkSender(resp, broker)
	}
	switch {
	case err == nil:
		return resp.(R), nil
	case ctx.Err() != nil:
		return none, ctx.Err()
	}
	// The broker may have come back at another address.
	d.client.ForceMetadataRefresh()
	return none, unanswered(fmt.Sprintf("broker %d", broker), "check that it is running and that its advertised address can be reached from here", err)
}

// askReader sends a request to the reader, and to another if that one fails.
// It also returns who answered.
func askReader[R kmsg.Response](ctx context.Context, d *Driver, req kmsg.Request, bound time.Duration) (resp R, broker int32, err error) {
	broker = noBroker
	for range 2 {
		if broker, err = d.chooseReader(ctx, broker); err != nil {
			break
		}
		if resp, err = ask[R](ctx, d, broker, req, bound); !errors.Is(err, admin.ErrUnreachable) {
			break
		}
		d.forget(broker)
	}
	return resp, broker, err
}

// askController sends a request to the controller, to which every KRaft broker
// forwards. The function code finds where a reply would say NOT_CONTROLLER.
func askController[R kmsg.Response](ctx context.Context, d *Driver, req kmsg.Request, bound time.Duration, code func(R) int16) (R, error) {
	d.mu.Lock()
	to := d.controller
	d.mu.Unlock()
	for attempt := 0; ; attempt++ {
		// The extra second lets the broker say that it ran out of time.
		resp, err := ask[R](ctx, d, to, req, bound+time.Second)
		misled := err == nil && code(resp) == kerr.NotController.Code
		gone := to != noBroker && errors.Is(err, admin.ErrUnreachable)
		if !misled && !gone || attempt == 3 || d.only != nil {
			return resp, d.blameController(ctx, err)
		}
		if err := d.Sleep(ctx, time.Duration(attempt)*stagger); err != nil {
			return resp, err
		}
		meta, _, err := d.metadata(ctx, []string{})
		if err != nil {
			return resp, err
		}
		to = max(meta.ControllerID, noBroker)
		d.mu.Lock()
		d.controller = to
		d.mu.Unlock()
	}
}

// blameController rewords a request for the controller that got no reply while
// the brokers answer others. A KRaft broker holds it until there is a controller.
func (d *Driver) blameController(ctx context.Context, err error) error {
	if !errors.Is(err, errNoReply) || d.only != nil {
		return err
	}
	if _, _, unread := d.metadata(ctx, []string{}); unread != nil {
		return err
	}
	return fmt.Errorf("the controller is %w, though the brokers answer (%w)", admin.ErrUnreachable, &codeError{kerr.RequestTimedOut, "no reply"})
}

func (d *Driver) forget(reader int32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reader == reader {
		d.reader = noBroker
	}
}

// chooseReader returns the reader. If there is none it finds one, trying last
// the broker that has just failed.
func (d *Driver) chooseReader(ctx context.Context, failed int32) (int32, error) {
	d.mu.Lock()
	reader := d.reader
	d.mu.Unlock()
	if reader != noBroker {
		return reader, nil
	}

	known, seeds, anyID := d.client.DiscoveredBrokers(), d.client.SeedBrokers(), func(int) int32 { return noBroker }
	_, meta, err := firstToAnswer(ctx, slices.Concat(known, seeds), anyID)
	if ctx.Err() != nil {
		return noBroker, ctx.Err()
	} else if err != nil {
		return noBroker, unanswered("the cluster", "check the bootstrap address, the network, and the TLS and SASL settings", err)
	}
	if len(known) == 0 {
		// To look up a broker's id, the client asks one seed, and waits long if that one is
		// mute. Requests of its own go to each seed in turn, and teach it the ids too.
		_, _, _ = firstToAnswer(ctx, slices.Repeat([]*kgo.Client{d.client}, len(seeds)), anyID)
	}
	// A bootstrap address may be a load balancer, so the reader is held by id.
	ids := liveBrokers(meta)
	if i := slices.Index(ids, failed); i >= 0 {
		ids = append(slices.Delete(ids, i, i+1), failed)
	}
	brokers := make([]*kgo.Broker, len(ids))
	for i, id := range ids {
		brokers[i] = d.client.Broker(int(id))
	}
	winner, _, err := firstToAnswer(ctx, brokers, func(i int) int32 { return ids[i] })
	if ctx.Err() != nil {
		return noBroker, ctx.Err()
	} else if err != nil {
		d.client.ForceMetadataRefresh()
		return noBroker, unanswered("every broker", "the bootstrap address answers, so check the brokers' advertised.listeners", err)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reader == noBroker {
		d.reader = ids[winner]
	}
	return d.reader, nil
}

// firstToAnswer asks one broker after another who is alive, not waiting long
// for any, and returns the index and reply of the first that answers and
// is informed. idOf gives the id of each, where that is known.
func firstToAnswer[B kmsg.Requestor](ctx context.Context, brokers []B, idOf func(index int) int32) (int, *kmsg.MetadataResponse, error) {
	type answer struct {
		index int
		resp  kmsg.Response
		err   error
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answers := make(chan answer, len(brokers))
	began := time.Now()
	err := errors.New("no broker is alive")
	for next, waiting := 0, 0; ; {
		if next < len(brokers) && time.Since(began) < 2*brief {
			i := next
			next, waiting = next+1, waiting+1
			wg.Go(func() {
				resp, err := exchange(ctx, brokers[i], metadataRequest([]string{}), brief)
				if err == nil {
					err = checkSender(resp, idOf(i))
				}
				answers <- answer{i, resp, err}
			})
		}
		if waiting == 0 {
			return 0, nil, err
		}
		select {
		case a := <-answers:
			if a.err == nil {
				return a.index, a.resp.(*kmsg.MetadataResponse), nil
			}
			if waiting, err = waiting-1, a.err; LoginFailure(err) != nil {
				return 0, nil, err
			}
		case <-time.After(stagger):
		}
	}
}
