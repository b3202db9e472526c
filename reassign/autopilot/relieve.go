package autopilot

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
)

const (
	// diskSamples is how many samples of a volume are kept: three steps of two samples each.
	diskSamples = 7
	// samplesPerHorizon is how many are taken within [Settings.DiskHorizon]. A forecast
	// thus rests on at least a quarter of the time that it looks ahead.
	samplesPerHorizon = 12
)

// diskMemory is how a volume has grown while it held the same replicas.
type diskMemory struct {
	Replicas uint32     `json:"replicas"`
	Samples  []spending `json:"samples"`
}

// growth returns the bytes per second that the volume has kept up for three steps
// in a row, of one sample or of two. Sizes that only wander rarely do that.
func (m diskMemory) growth() (rate float64) {
	for stride := 1; 3*stride < len(m.Samples); stride++ {
		var rates []float64
		for i := len(m.Samples) - 1; len(rates) < 3; i -= stride {
			from, to := m.Samples[i-stride], m.Samples[i]
			rates = append(rates, float64(to.Bytes-from.Bytes)/to.At.Sub(from.At).Seconds())
		}
		rate = max(rate, slices.Min(rates))
	}
	return rate
}

// volume is a disk of known size on a live broker.
type volume struct {
	broker int32
	// dirs are its log dirs, and partitions those that it will hold once the moves end.
	dirs       []string
	partitions []int
	// growth is in bytes per second.
	used, total, growth float64
}

func (v *volume) name() string { return fmt.Sprintf("%d:%s", v.broker, v.dirs[0]) }

func (v *volume) after(t time.Duration) float64 { return v.used + v.growth*t.Seconds() }

// volumes lists the disks, and samples them if a sample is due.
func (d *pass) volumes() (all []*volume) {
	byBroker := map[int32][]*volume{}
	for _, b := range d.c.Brokers {
		shared := map[string]*volume{}
		for _, dir := range b.LogDirs {
			if b.Offline || dir.Offline || dir.Total.Value <= 0 {
				continue
			}
			v := shared[dir.Volume]
			if v == nil || dir.Volume == "" {
				v = &volume{broker: b.ID, used: float64(dir.Other), total: float64(dir.Total.Value)}
				shared[dir.Volume], all, byBroker[b.ID] = v, append(all, v), append(byBroker[b.ID], v)
			}
			v.dirs = append(v.dirs, dir.Path)
		}
	}
	for i := 0; len(all) > 0 && i < len(d.c.Partitions); i++ {
		p := &d.c.Partitions[i]
		for _, id := range target(p) {
			dir := cmp.Or(p.FutureDirs[id], plan.Placement{Replicas: p.Replicas, Dirs: p.Dirs}.Dir(id))
			for _, v := range byBroker[id] {
				if slices.Contains(v.dirs, dir) || dir == "" && len(byBroker[id]) == 1 && !d.lost(p, id) {
					v.used, v.partitions = v.used+float64(p.Size.Value), append(v.partitions, i)
				}
			}
		}
	}
	due := d.due(d.mem.DisksAt, d.DiskHorizon/samplesPerHorizon)
	if due {
		d.mem.DisksAt = d.now
	}
	disks := make(map[string]diskMemory, len(all))
	for _, v := range all {
		m := d.mem.Disks[v.name()]
		// A replica that arrives is no growth.
		if replicas := uint32(len(v.partitions)); replicas != m.Replicas {
			m = diskMemory{Replicas: replicas}
		}
		if due {
			m.Samples = append(slices.Clip(m.Samples[max(0, len(m.Samples)+1-diskSamples):]), spending{d.now, plan.Bytes(v.used)})
		}
		disks[v.name()], v.growth = m, m.growth()
	}
	d.mem.Disks = disks
	return all
}

// filling lists the volumes that are past the limit, or will be full within the horizon.
func (d *pass) filling(all []*volume, horizon time.Duration) []*volume {
	return slices.DeleteFunc(slices.Clone(all), func(v *volume) bool { return v.used < d.DiskLimit*v.total && v.after(horizon) < v.total })
}

// relieve finds the disks that are about to fill.
func (d *pass) relieve() *need {
	all := d.volumes()
	filling := d.filling(all, d.DiskHorizon)
	// A disk that hovers at the limit is reported once, and not at each crossing.
	_, reported := d.mem.Raised[alertKey(AlertDisk, Relieve, "")]
	hovering := reported && len(filling) == 0
	if hovering {
		filling = slices.DeleteFunc(slices.Clone(all), func(v *volume) bool { return v.used <= d.ceiling()*v.total })
	}
	if len(filling) == 0 {
		return nil
	}
	n := &need{job: Relieve, reason: firstOf(filling), situation: digest(d.live, d.c.Rules)}
	if !d.hasRoom(all, 0) {
		n.delay = delayf("full", "%s, and the whole cluster is fuller than %s, so moving replicas would not help; add disks or brokers, or shorten retention",
			n.reason, percent(d.ceiling()))
		d.alert(AlertDisk, Relieve, "", n.delay.reason)
		return n
	}
	if d.alert(AlertDisk, Relieve, "", n.reason); hovering {
		return nil
	}
	n.plan = func() (p proposal, err error) {
		// Where there is no room for all the growth, a shorter look ahead still buys time.
		for _, horizon := range []time.Duration{d.DiskHorizon, d.DiskHorizon / 3, 0} {
			if hot := d.filling(all, horizon); len(hot) > 0 && d.hasRoom(all, horizon) && p.plan.Empty() && err == nil {
				p, err = d.planRelief(all, hot, horizon)
			}
		}
		p.shortfall = "no other disk may take its replicas and has room for them; add disks or brokers, or shorten retention"
		return p, err
	}
	return n
}

func (v *volume) String() string {
	text := fmt.Sprintf("%s on broker %d is %s full", v.dirs[0], v.broker, percent(v.used/v.total))
	if v.growth > 0 && v.used < v.total && v.after(day) > v.total {
		text += ", and will be full in " + span(time.Duration((v.total-v.used)/v.growth*float64(time.Second)))
	}
	return text
}

// hasRoom reports whether the disks together will still be under the ceiling after a time.
func (d *pass) hasRoom(all []*volume, horizon time.Duration) bool {
	var used, total float64
	for _, v := range all {
		if used += v.after(horizon); !d.brokers[v.broker].retired {
			total += v.total
		}
	}
	return used < d.ceiling()*total
}

// projected returns the cluster after a time. Each volume's growth is shared among
// its partitions by how far each has outgrown its average.
func (d *pass) projected(all []*volume, horizon time.Duration) plan.Cluster {
	c := d.c
	c.Partitions = slices.Clone(c.Partitions)
	ahead := func(i int) float64 {
		if !known(d.rows[i].smooth[size]) {
			return 0
		}
		return max(0, float64(d.c.Partitions[i].Size.Value)-float64(d.rows[i].smooth[size]))
	}
	for _, v := range all {
		sum := 0.0
		for _, i := range v.partitions {
			sum += ahead(i)
		}
		for _, i := range v.partitions {
			if p := &c.Partitions[i]; sum > 0 && p.Size.Known {
				p.Size.Value = max(p.Size.Value, d.c.Partitions[i].Size.Value+plan.Bytes(v.growth*horizon.Seconds()*ahead(i)/sum))
			}
		}
	}
	return c
}

// planRelief takes enough off the hot volumes to keep them under the ceiling until the
// horizon. It asks where all their replicas could go, on the same broker or else on
// another, and keeps the few changes that are needed.
func (d *pass) planRelief(all, hot []*volume, horizon time.Duration) (proposal, error) {
	c := d.projected(all, horizon)
	for i := range c.Partitions {
		// Moving these would also replace their offline replicas, which is for healing to decide.
		if p := &c.Partitions[i]; slices.ContainsFunc(p.Replicas, func(id int32) bool { return d.lost(p, id) }) {
			holdStill(p)
		}
	}
	var whole plan.Plan
	for _, v := range hot {
		excess := v.after(horizon) - d.ceiling()*v.total
		for _, options := range []func(plan.Cluster, *volume, []*volume) (plan.Plan, error){d.toOtherDisks, d.toOtherBrokers} {
			if excess <= 0 {
				break
			}
			p, err := options(c, v, hot)
			if err != nil {
				return proposal{}, err
			}
			var picked plan.Plan
			picked.Changes, excess = d.enough(c, p, v, excess)
			if whole, err = whole.Then(picked); err != nil {
				return proposal{}, err
			}
			c = c.After(picked)
		}
	}
	whole.MaxDiskFill = d.ceiling()
	return d.vet(whole), nil
}

// toOtherDisks plans to empty a volume into the other volumes of its broker.
func (d *pass) toOtherDisks(c plan.Cluster, v *volume, _ []*volume) (plan.Plan, error) {
	b, _ := c.Broker(v.broker)
	if len(b.LogDirs) == len(v.dirs) || slices.ContainsFunc(b.LogDirs, func(dir plan.LogDir) bool { return dir.Offline }) {
		return plan.Plan{}, nil
	}
	opts := logdir.EmptyOptions{Topics: d.Topics, MaxDiskFill: d.ceiling()}
	for _, path := range v.dirs {
		opts.Dirs = append(opts.Dirs, logdir.Dir{Broker: v.broker, Path: path})
	}
	p, _ := logdir.Empty(c, opts) // if no other dir can receive, other brokers still may
	return p, nil
}

// toOtherBrokers plans to empty a volume's broker, as far as every partition stays as well spread over racks.
func (d *pass) toOtherBrokers(c plan.Cluster, v *volume, hot []*volume) (plan.Plan, error) {
	barred := d.barred(flapping)
	for _, other := range hot {
		barred = append(barred, other.broker)
	}
	slices.Sort(barred)
	barred = slices.DeleteFunc(slices.Compact(barred), func(id int32) bool { return id == v.broker })
	p, err := plan.Drain(c, plan.DrainOptions{Brokers: []int32{v.broker}, Topics: d.Topics, Barred: barred, MaxDiskFill: d.ceiling(), Partial: true})
	p.Changes = slices.DeleteFunc(p.Changes, func(ch plan.Change) bool { return d.rackPairs(ch.To) > d.rackPairs(ch.From) })
	return p, err
}

// enough picks changes of p until they take the excess off a volume, and returns what
// is left of that. It prefers partitions that were not just moved, then those that grow
// fastest, and ends with the cheapest that will do.
func (d *pass) enough(c plan.Cluster, p plan.Plan, v *volume, excess float64) (picked []plan.Change, left float64) {
	type candidate struct {
		plan.Change
		cooling      int
		frees, costs float64
	}
	var candidates []candidate
	for _, ch := range p.Changes {
		i, _ := d.index(ch.ID())
		_, here := slices.BinarySearch(v.partitions, i)
		cand := candidate{Change: ch, frees: float64(c.Partitions[i].Size.Value), costs: float64(max(d.c.Partitions[i].Size.Value, 1))}
		if d.rows[i].cooledAt(d.CoolDown).After(d.now) {
			cand.cooling = 1
		}
		// One that has just been given another disk has left the volume already.
		if dir := ch.From.Dir(v.broker); here && cand.frees > 0 && (dir == "" || slices.Contains(v.dirs, dir)) {
			candidates = append(candidates, cand)
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(a.cooling-b.cooling, cmp.Compare(b.frees/b.costs, a.frees/a.costs), cmp.Compare(b.frees, a.frees))
	})
	for excess > 0 && len(candidates) > 0 {
		best := 0
		for i, cand := range candidates {
			if cand.cooling == candidates[0].cooling && cand.frees >= excess && cand.costs < candidates[best].costs {
				best = i
			}
		}
		excess, picked = excess-candidates[best].frees, append(picked, candidates[best].Change)
		candidates = slices.Delete(candidates, best, best+1)
	}
	return picked, excess
}
