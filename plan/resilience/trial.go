package resilience

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kmove/kmove/plan"
)

// trial is the verdict on one set of brokers.
type trial struct {
	brokers  []plan.Broker
	plan     plan.Plan
	peaks    []Peak
	failures []Summary
	// over holds the aims for the resources that exceed their limit, and strain is
	// the highest of their peaks as a multiple of its limit.
	over   plan.Aim
	strain float64
	// lacking names what the brokers lack most, and why explains it. Both are empty
	// if they carry the load.
	lacking, why string
}

// search returns the smallest trial that passes, and what the one below it lacks.
// It takes doubling steps up from least, and then bisects. It gives up at four
// times the greater of least and today's count, where the cause is no longer the
// number of brokers.
func (z *sizer) search(least int, lacking string) (best trial, _ string, err error) {
	failed, most := least-1, min(z.most, 4*max(least, len(z.fleet.today)))
	for step := 1; best.brokers == nil || failed+1 < len(best.brokers); step *= 2 {
		n := min(least+step-1, most)
		if best.brokers != nil {
			n = (failed + len(best.brokers)) / 2
		}
		t, err := z.tryCount(n)
		switch {
		case err != nil:
			return t, "", err
		case t.lacking == "":
			best = t
		case best.brokers == nil && n >= most:
			return t, "", fmt.Errorf("%w: more brokers do not help: with %d, %s", plan.ErrImpossible, n, t.why)
		default:
			failed, lacking = n, t.lacking
		}
	}
	return best, lacking, nil
}

// tryCount judges n brokers. At today's count it prefers today's brokers, even if
// their racks are uneven, and today's placement if it meets the rules.
func (z *sizer) tryCount(n int) (trial, error) {
	if n == len(z.fleet.today) {
		if z.obeysRules() {
			if t, err := z.prove(z.fleet.today, plan.Plan{}); err != nil || t.lacking == "" {
				return t, err
			}
		}
		if slices.ContainsFunc(z.fleet.first(n), z.fleet.isNew) {
			if t, err := z.try(z.fleet.today); err != nil || t.lacking == "" {
				return t, err
			}
		}
	}
	return z.try(z.fleet.first(n))
}

func (z *sizer) obeysRules() bool {
	return !slices.ContainsFunc(z.settled.Partitions, func(p plan.Partition) bool { return z.book.Policy(p.Topic).Breach(p.Replicas).Refused() })
}

// tightTolerance is the closest that a trial asks the planner to balance.
const tightTolerance = 0.005

// try plans for the brokers. So as to copy little, it begins with the resource
// that is scarcest, balanced as loosely as the headroom seems to allow. It then
// adds those that end over their limit, and at last balances tightly.
func (z *sizer) try(brokers []plan.Broker) (trial, error) {
	worst := z.fleet.pressureOn(brokers)
	row := worst.row
	if above(worst.strain, 1) {
		return trial{lacking: z.table[row].Name, why: "they lack the capacity for the " + z.table[row].Name}, nil
	}
	opts := plan.Options{Balance: z.aimsFor(row) | z.needed, Tolerance: max(tightTolerance, min(plan.DefaultTolerance, (1/worst.strain-1)/2))}
	for _, b := range brokers {
		opts.Brokers = append(opts.Brokers, b.ID)
	}
	for {
		p, err := plan.Generate(z.fleet.extend(z.grown, brokers), opts)
		if errors.Is(err, plan.ErrImpossible) {
			return trial{lacking: ByReplicas, why: err.Error()}, nil
		} else if err != nil {
			return trial{}, err
		}
		switch t, err := z.prove(brokers, p); {
		case err != nil || t.over == 0:
			return t, err
		case !opts.Balance.Has(t.over):
			opts.Balance, z.needed = opts.Balance|t.over, z.needed|t.over
		case opts.Tolerance > tightTolerance && t.strain < 1+2*opts.Tolerance:
			opts.Tolerance = tightTolerance
		default:
			return t, nil
		}
	}
}

// aimsFor returns what to balance for row d. A load that moves with leadership can
// be even while a broker follows almost nothing, and so could inherit nothing, so
// it takes along an aim that spreads followers.
func (z *sizer) aimsFor(d int) plan.Aim {
	switch aim := z.table[d].Aim; {
	case !slices.ContainsFunc(z.classes, func(c *class) bool { return c.leader[d] != c.follower[d] }):
		return aim
	case slices.ContainsFunc(z.brokers, func(b broker) bool { return b.load.Traffic > 0 }):
		return aim | plan.ByTraffic
	default:
		return aim | plan.ByCount
	}
}

// prove judges the brokers after p, and after the new orders that their limits call for.
func (z *sizer) prove(brokers []plan.Broker, p plan.Plan) (trial, error) {
	after := z.fleet.extend(z.grown, brokers).After(p)
	m, err := newModel(recovered(after, brokers))
	if err != nil {
		return trial{}, err
	}
	if i := slices.IndexFunc(m.brokers, func(b broker) bool { return b.Offline }); i >= 0 {
		why := fmt.Sprintf("broker %d cannot be emptied", m.brokers[i].ID)
		if len(p.Shortfalls) > 0 {
			why += ": " + p.Shortfalls[0].Detail
		}
		return trial{lacking: ByReplicas, why: why}, nil
	}
	if orders := z.reorder(m); len(orders) > 0 {
		var q plan.Plan
		for i, order := range orders {
			q.Changes = append(q.Changes, after.Partitions[i].Change(plan.Placement{Replicas: order}, plan.ReasonFailover))
		}
		if p, err = p.Then(q.For(after)); err != nil {
			return trial{}, err
		}
		if m, err = newModel(recovered(z.fleet.extend(z.grown, brokers).After(p), brokers)); err != nil {
			return trial{}, err
		}
	}
	t, err := z.judge(m)
	t.brokers, t.plan = brokers, p
	return t, err
}

// recovered returns c with the given brokers alone, every replica in sync, and
// every preferred leader leading.
func recovered(c plan.Cluster, brokers []plan.Broker) plan.Cluster {
	c = plan.Cluster{Brokers: brokers, Topics: c.Topics, Rules: c.Rules, Partitions: slices.Clone(c.Partitions)}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		p.Leader, p.ISR, p.Offline, p.Dirs, p.FutureDirs = plan.Optional[int32]{}, nil, nil, nil, nil
	}
	return c
}

// judge puts m through the loss of each rack, or else of each broker.
func (z *sizer) judge(m *model) (trial, error) {
	t := trial{peaks: make([]Peak, len(z.rows))}
	failures := m.rackFailures()
	if failures == nil {
		for _, id := range m.index.IDs {
			failures = append(failures, Failure{Brokers: []int32{id}})
		}
	}
	for _, f := range failures {
		o, err := m.whatIf(f)
		if err != nil {
			return t, err
		}
		t.failures = append(t.failures, o.Summary())
		for _, s := range o.Survivors {
			z.notePeaks(t.peaks, m.broker(s.Broker).Broker, s.Loads)
		}
	}
	slices.SortStableFunc(t.failures, Summary.Compare)
	for i, d := range z.rows {
		strain := t.peaks[i].Utilisation() / z.limit[d]
		if !above(strain, 1) {
			continue
		}
		if t.over |= z.aimsFor(d); strain > t.strain {
			t.strain, t.lacking = strain, z.table[d].Name
			t.why = fmt.Sprintf("a failure still leaves %v; split the largest partitions, unpin them, or raise the target", t.peaks[i])
		}
	}
	return t, nil
}

// notePeaks raises the peaks, which follow z.rows, to the loads of b.
func (z *sizer) notePeaks(peaks []Peak, b plan.Broker, all []Load) {
	for _, l := range all {
		i := slices.IndexFunc(z.rows, func(d int) bool { return z.table[d].Name == l.Resource })
		if i < 0 {
			continue
		}
		other := z.other(b, z.rows[i])
		if l.Before, l.After = l.Before+other, l.After+other; l.Utilisation() > peaks[i].Utilisation() {
			peaks[i] = Peak{b.ID, l}
		}
	}
}
