package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/sim"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Outlook is how a run is expected to go.
type Outlook struct {
	Duration time.Duration
	// Limit is what the busiest broker's bytes take at its rate, in one
	// direction. No order of the moves is faster.
	Limit time.Duration
	// Bottleneck is that broker, if the plan copies anything.
	Bottleneck plan.Optional[int32]
	// Bytes is what is copied, with the writes made meanwhile.
	Bytes plan.Bytes
	// Peaks has the most that each volume holds during the run, by broker.
	Peaks []Peak
}

// String gives the outlook in one line.
func (o Outlook) String() string {
	text := fmt.Sprintf("copying %v takes about %v", o.Bytes, o.Duration.Round(time.Second))
	if o.Bottleneck.Known {
		text += fmt.Sprintf("; broker %d is the bottleneck, and alone needs %v", o.Bottleneck.Value, o.Limit.Round(time.Second))
	}
	return text
}

// Peak is the most that a volume holds. Kafka frees a removed replica's space
// a minute late, which is not counted.
type Peak struct {
	Broker int32
	// Dir is the volume's first log dir, or empty if the broker's are unknown.
	Dir   string
	Used  plan.Bytes
	Total plan.Optional[plan.Bytes]
}

// Forecast runs p with the real executor against a simulation of c, offline and
// in virtual time. Of cfg it uses the throttle, the policy, the window, the
// rules and SkipStale; every risk counts as accepted. It needs the sizes of the
// partitions that move, and takes their traffic into account where that is known.
// An unlimited rate is taken as 1 GiB/s. A run that could never end gives
// [plan.ErrImpossible], with the reason.
func Forecast(ctx context.Context, c plan.Cluster, p plan.Plan, cfg Config) (Outlook, error) {
	cluster, err := sim.New(c, sim.Options{Horizon: 24 * time.Hour})
	if err != nil {
		return Outlook{}, err
	}
	if !slices.ContainsFunc(c.Brokers, func(b plan.Broker) bool { return !b.Offline }) {
		return Outlook{}, fmt.Errorf("%w: the cluster has no live broker; list its brokers", plan.ErrImpossible)
	}
	cfg = Config{Throttle: cfg.Throttle, Policy: cfg.Policy, Adaptive: cfg.Adaptive, Window: cfg.Window, SkipStale: cfg.SkipStale, Rules: cfg.Rules}
	if err := cmp.Or(checkSizes(c, p), cfg.validate()); err != nil {
		return Outlook{}, err
	}
	for _, h := range p.For(c).Hazards {
		cfg.Accept = append(cfg.Accept, h.Risk)
	}
	if cfg = cfg.filled(nil); !cfg.Rules.Empty() {
		c.Rules = cfg.Rules
	}
	c, p.Drained = asSnapshot(c), nil // to check a drain takes no time
	rec, _, err := engine.Open(cfg.propose(journal.Job{Plan: p}, cluster.Now()), c, nil)
	if err != nil {
		return Outlook{}, err
	}
	opts := cfg.options()
	opts.Undisturbed = true
	s := &session{driver: cluster, policy: cfg.Policy, rec: rec, engine: engine.New(rec, c, opts, cluster.Now())}
	var out Outlook
	out.Bottleneck, out.Limit = s.engine.Bottleneck()
	for err == nil {
		if err = s.pass(ctx, (*engine.Run).Pass); admin.Refused(err) || s.engine.Over() {
			break
		}
		err = cluster.Sleep(ctx, s.engine.Wait())
	}
	status := s.status()
	if errors.Is(err, sim.ErrStuck) {
		why := status.Held
		if i := slices.IndexFunc(status.Moves, func(m Move) bool { return m.Stall != "" }); i >= 0 {
			why = fmt.Sprintf("%v: %s", status.Moves[i].Partition, status.Moves[i].Detail)
		}
		return Outlook{}, fmt.Errorf("%w: the run would never end: %s", plan.ErrImpossible, why)
	} else if err != nil {
		return Outlook{}, err
	}
	out.Duration, out.Bytes = cluster.Elapsed(), status.BytesDone
	for _, peak := range cluster.Peaks() {
		out.Peaks = append(out.Peaks, Peak(peak))
	}
	return out, nil
}

// asSnapshot returns c in the form that [Snapshot] gives: sorted, with every ISR.
func asSnapshot(c plan.Cluster) plan.Cluster {
	c.Partitions = slices.Clone(c.Partitions)
	slices.SortFunc(c.Partitions, func(a, b plan.Partition) int { return a.ID().Compare(b.ID()) })
	for i := range c.Partitions {
		if p := &c.Partitions[i]; p.ISR == nil {
			p.ISR = p.From().Replicas
		}
	}
	return c
}

func checkSizes(c plan.Cluster, p plan.Plan) error {
	unsized := map[plan.PartitionID]bool{}
	for i := range c.Partitions {
		if !c.Partitions[i].Size.Known {
			unsized[c.Partitions[i].ID()] = true
		}
	}
	for _, ch := range p.Changes {
		if unsized[ch.ID()] && len(ch.Added())+len(ch.DiskMoves()) > 0 {
			return &plan.PartitionError{Partition: ch.ID(), Err: fmt.Errorf(
				"%w: a forecast needs the size of what moves; use a snapshot with sizes", plan.ErrMissingData)}
		}
	}
	return nil
}

// LowestRate returns the lowest rate, to within 1%, for which [Forecast] ends p
// in the given time with every broker held to it. It uses the window of cfg.
// If no rate is fast enough, the error is [plan.ErrImpossible].
func LowestRate(ctx context.Context, c plan.Cluster, p plan.Plan, cfg Config, deadline time.Duration) (throttle.Rate, error) {
	forecast := func(rate throttle.Rate) (Outlook, error) {
		return Forecast(ctx, c, p, Config{Throttle: throttle.At(rate), Window: cfg.Window, SkipStale: cfg.SkipStale, Rules: cfg.Rules})
	}
	high := throttle.GiBps
	best, err := forecast(high)
	if err != nil {
		return 0, err
	}
	if best.Duration > deadline {
		return 0, fmt.Errorf("%w: even at %v the run takes %v; allow more time, or plan less", plan.ErrImpossible, high, best.Duration.Round(time.Second))
	}
	// No rate below the one at which the busiest broker just makes it will do.
	low := max(throttle.Rate(float64(high)*best.Limit.Seconds()/max(deadline.Seconds(), 1e-9)), throttle.KiBps) - 1
	for try := low + low/8; high-low > max(low/100, 1); try = min(low+(high-low)/2, 2*low) {
		try = min(try, high-1)
		switch outlook, err := forecast(try); {
		case err == nil && outlook.Duration <= deadline:
			high = try
		case err == nil || errors.Is(err, plan.ErrImpossible):
			low = try
		default:
			return 0, err
		}
	}
	return high, nil
}
