package autopilot

import (
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
)

// maxMissed is how many measurements in a row may lack a partition before its
// averages are dropped as stale.
const maxMissed = 2

// due reports whether a new period has begun since the last sample. Periods lie on a
// grid, so that sizes and loads are sampled in the same pass.
func due(last time.Time, period time.Duration, now time.Time) bool {
	return now.Truncate(period).After(last)
}

// due also has the verdict run out when the next period begins.
func (d *pass) due(last time.Time, period time.Duration) bool {
	d.before(d.now.Truncate(period).Add(period))
	return due(last, period, d.now)
}

// WantsLoad reports whether the load sources should be read for the next decision
// about c. They are not while replicas copy or are offline, nor for
// [Settings.Settle] after a copy, since the figures would then not be the clients' load.
func (s State) WantsLoad(settings Settings, c plan.Cluster, now time.Time) bool {
	settings = settings.filled()
	retry := s.LoadError != "" && !now.Before(s.Loads.At.Add(settings.Settle))
	if !settings.NeedsLoad() || !retry && !due(s.Loads.At, settings.samplePeriod(), now) || now.Before(s.CopyingAt.Add(settings.Settle)) {
		return false
	}
	live := map[int32]bool{}
	for _, b := range c.Brokers {
		live[b.ID] = !b.Offline
	}
	return !slices.ContainsFunc(c.Partitions, func(p plan.Partition) bool {
		return p.CurrentLeader() != plan.NoLeader && (p.Moving() || slices.ContainsFunc(p.Replicas, func(id int32) bool { return !live[id] }))
	})
}

// smooth adds this pass's samples to the averages.
func (d *pass) smooth() {
	if d.sampled = d.due(d.mem.Sizes.At, d.samplePeriod()); d.sampled {
		d.count(&d.mem.Sizes)
		for i := range d.rows {
			d.rows[i].add(size, figuresOf(&d.c.Partitions[i])[size], d.mem.Sizes)
		}
	}
	if d.NeedsLoad() {
		d.before(d.mem.CopyingAt.Add(d.Settle))
	}
	switch {
	case !d.NeedsLoad():
		d.mem.LoadError = ""
	case !d.o.Measured:
	case d.o.LoadError != "":
		d.mem.Loads.At, d.mem.LoadError = d.now, clipped(d.o.LoadError)
	default:
		d.mem.LoadError = ""
		d.addLoads()
	}
	if d.mem.LoadError != "" {
		d.before(d.mem.Loads.At.Add(d.Settle))
	}
}

func (d *pass) count(s *sampling) {
	s.At, s.Count = d.now, min(s.Count+1, samplesPerSmoothing)
	if !d.mem.UnevenSince.IsZero() {
		s.Recent = min(s.Recent+1, samplesPerSmoothing)
	}
	d.mem.Revision++
}

// add takes a sample into both averages. Each is a plain mean until it has enough samples.
func (r *row) add(figure int, v float32, s sampling) {
	if !known(v) {
		return
	}
	mix := func(average *float32, samples int) {
		if known(*average) {
			*average += (v - *average) / float32(max(samples, 1))
		} else {
			*average = v
		}
	}
	mix(&r.smooth[figure], s.Count)
	mix(&r.recent[figure], s.Recent)
}

func (d *pass) addLoads() {
	d.count(&d.mem.Loads)
	silent := d.silentBrokers()
	for i := range d.rows {
		p, r := &d.c.Partitions[i], &d.rows[i]
		sample := figuresOf(p)
		if silent[p.CurrentLeader()] || d.stale(p) {
			sample = figuresOf(&plan.Partition{})
		}
		lacking := false
		for figure := traffic; figure < figureCount; figure++ {
			r.add(figure, sample[figure], d.mem.Loads)
			if !known(sample[figure]) && known(r.smooth[figure]) {
				if lacking = true; r.missed >= maxMissed {
					r.smooth[figure], r.recent[figure] = unknown, unknown
				}
			}
		}
		if r.missed++; !lacking {
			r.missed = 0
		}
	}
}

// stale reports whether p's figures describe a time too long ago. A source that
// looks back over a long window may be as far behind.
func (d *pass) stale(p *plan.Partition) bool {
	return slices.ContainsFunc([]plan.Aim{plan.ByTraffic, plan.ByEgress}, func(aim plan.Aim) bool {
		m, ok := d.c.Measurements.Of(aim, p.ID())
		return ok && !m.At.IsZero() && d.now.Sub(m.At) > max(maxMissed*d.samplePeriod(), m.Window, time.Hour)
	})
}

// silentBrokers returns those that lead data and have a traffic of exactly zero
// on every partition, while others have some. That is how a broken exporter looks.
// Zeros that were read from the logs themselves are true.
func (d *pass) silentBrokers() map[int32]bool {
	silent, heard := map[int32]bool{}, map[int32]bool{}
	for i := range d.c.Partitions {
		p := &d.c.Partitions[i]
		leader := p.CurrentLeader()
		if p.Traffic.Value > 0 {
			heard[leader] = true
		} else if p.Traffic.Known && p.Size.Value > 0 && !heard[leader] {
			if m, _ := d.c.Measurements.Of(plan.ByTraffic, p.ID()); m.Source != "sample" && m.Source != "history" {
				silent[leader] = true
			}
		}
	}
	for id := range silent {
		silent[id] = len(heard) > 0 && !heard[id]
	}
	return silent
}

// averaged returns the cluster with each partition's averages for its figures,
// and its preferred leader leading, which is how it will be once it has settled.
func (d *pass) averaged(recent bool) plan.Cluster {
	c := d.c
	c.Partitions, c.Measurements = slices.Clone(c.Partitions), nil
	for i := range c.Partitions {
		p, f := &c.Partitions[i], d.rows[i].smooth
		if recent {
			f = d.rows[i].recent
		}
		if f.giveTo(p); p.CurrentLeader() != plan.NoLeader && p.InSync(p.Replicas[0]) {
			p.Leader = plan.Known(p.Replicas[0])
		}
	}
	return c
}
