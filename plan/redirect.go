package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/rules"
)

// redirection lets any planner plan over the reassignments in flight, without
// the planner knowing of them. Each one is shown to it either as finished, which
// makes keeping it free, or as cancelled. The first try shows them finished.
// Later tries cancel those that the best plan so far works against, and the try
// that leaves the fewest bytes to copy wins. What a copy has done already counts
// in its favour there. A last try hides those that need not change from the planner.
type redirection struct {
	on      bool
	planner func(Cluster) (Plan, error)
	// topics limits the reassignments that may be cancelled.
	topics Scope
	budget Budget
	// balances says that the planner judges the whole placement, so that it can
	// tell whether a copy is still useful. Other planners leave alone each copy
	// that is not in their way.
	balances bool
	// unwanted, if set, picks reassignments to cancel in every try.
	unwanted func(*Partition) bool
}

// maxTries limits how often a redirection cancels further reassignments.
const maxTries = 3

// flights are the reassignments of a cluster that can be redirected, each known by
// its place in the cluster's partitions.
type flights struct {
	cluster Cluster
	book    *rules.Book
	checker *checker
	at      map[PartitionID]int
	// optional lists those that can be cancelled with nothing in their place,
	// the one that has copied the least first.
	optional []int
}

// try is a plan, with the reassignments that it was shown as cancelled.
type try struct {
	plan      Plan
	cancelled map[int]bool
	// toCopy is the bytes that the plan copies, less those that the reassignments
	// which it cancels had yet to copy.
	toCopy Bytes
}

func (r redirection) plan(c Cluster) (Plan, error) {
	if !r.on || !slices.ContainsFunc(c.Partitions, Partition.Moving) {
		return r.planner(c)
	}
	f, err := r.flights(c)
	if err != nil {
		return Plan{}, err
	}
	cancelled := map[int]bool{}
	for _, i := range f.optional {
		if r.unwanted != nil && r.unwanted(&c.Partitions[i]) {
			cancelled[i] = true
		}
	}
	best, err := f.try(r.planner, cancelled)
	if err != nil {
		return Plan{}, err
	}
	improves := func(cancelled map[int]bool) bool {
		if len(cancelled) == len(best.cancelled) {
			return false
		}
		next, err := f.try(r.planner, cancelled)
		if err != nil || !next.beats(best) || !r.budget.allows(next.plan.Cost()) {
			return false
		}
		best = next
		return true
	}
	// A plan that its budget cuts short would only seem cheaper for doing less.
	judges := r.balances && !best.plan.fallsShort(CauseBudget)
	for i := 0; i < maxTries && improves(f.opposed(best, judges)); i++ {
	}
	if judges {
		all := map[int]bool{}
		for _, i := range f.optional {
			all[i] = true
		}
		improves(all)
	}
	if r.balances {
		best = r.withoutRestarts(f, best, judges)
	}
	if !r.budget.allows(best.plan.Cost()) || best.plan.MaxDiskFill > 0 && best.plan.overfills() > 0 {
		return r.planner(c)
	}
	return best.plan, nil
}

// withoutRestarts improves on a try that gives reassignments new targets. To the
// planner, moving such a partition again costs no more than moving another, but it
// starts the copy anew. So plan once more with all reassignments going on, except
// those that the planner must change, and then also without those that t only
// cancels. With judges, the result must be as balanced as t.
func (r redirection) withoutRestarts(f *flights, t try, judges bool) try {
	if !slices.ContainsFunc(t.plan.Changes, func(ch Change) bool { return ch.Redirects() && ch.Added() != nil }) {
		return t
	}
	plain, err := r.planner(f.cluster)
	if err != nil {
		return t
	}
	few, cancelled := *f, map[int]bool{}
	few.at = map[PartitionID]int{}
	for _, i := range f.fallenShort(plain) {
		few.at[f.cluster.Partitions[i].ID()] = i
	}
	best := t
	consider := func() {
		next, err := few.try(r.planner, cancelled)
		if err == nil && next.beats(best) && r.budget.allows(next.plan.Cost()) && (!judges || r.settles(f.cluster.After(next.plan))) {
			best = next
		}
	}
	consider()
	for _, ch := range t.plan.Changes {
		if i, ok := f.at[ch.ID()]; ok && ch.Added() == nil {
			if few.at[ch.ID()] = i; t.cancelled[i] {
				cancelled[i] = true
			}
		}
	}
	consider()
	return best
}

// settles reports whether the planner has nothing to copy once c's reassignments end.
func (r redirection) settles(c Cluster) bool {
	f, err := r.flights(c)
	if err != nil {
		return false
	}
	t, err := f.try(r.planner, map[int]bool{})
	return err == nil && t.plan.Cost().Moves == 0
}

// fallenShort returns the reassignments that a shortfall of p names.
func (f *flights) fallenShort(p Plan) (named []int) {
	for _, s := range p.Shortfalls {
		if i, ok := f.at[PartitionID{s.Topic, s.Partition.Value}]; ok && s.Partition.Known {
			named = append(named, i)
		}
	}
	return named
}

// beats reports whether t leaves less to copy than other, and is no worse otherwise.
func (t try) beats(other try) bool {
	return t.toCopy < other.toCopy && len(t.plan.Shortfalls) <= len(other.plan.Shortfalls) && t.plan.overfills() <= other.plan.overfills()
}

func (r redirection) flights(c Cluster) (*flights, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	inScope, err := r.topics.Select(c)
	if err != nil {
		return nil, err
	}
	f := &flights{cluster: c, book: c.book(rules.Options{}), checker: newChecker(Plan{}, c), at: map[PartitionID]int{}}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		if !p.Moving() {
			continue
		}
		// Kafka cancels a reassignment only if one of the old replicas can lead.
		from, lost := p.From().Replicas, func(id int32) bool { return p.lost(f.book, id) }
		if p.CurrentLeader() == NoLeader || !slices.ContainsFunc(from, func(id int32) bool { return p.InSync(id) && !lost(id) }) {
			continue
		}
		f.at[p.ID()] = i
		// A copy that heals, or changes the factor, does more than balance.
		if inScope[p.Topic] && len(p.Adding) == len(p.Removing) && !slices.ContainsFunc(from, lost) {
			f.optional = append(f.optional, i)
		}
	}
	slices.SortFunc(f.optional, func(i, j int) int {
		a, b := &c.Partitions[i], &c.Partitions[j]
		return cmp.Or(cmp.Compare(a.copied(), b.copied()), a.ID().Compare(b.ID()))
	})
	return f, nil
}

// copyCost is the size of a replica, and at least 1 so that copies of unknown
// size count too.
func copyCost(size Optional[Bytes]) Bytes { return max(1, size.Value) }

// copied returns the bytes that the reassignment in flight has copied so far.
func (p *Partition) copied() (sum Bytes) {
	for _, id := range p.Adding {
		if p.InSync(id) {
			sum += copyCost(p.Size)
		} else {
			sum += min(p.Copied[id], copyCost(p.Size))
		}
	}
	return sum
}

// try plans for the cluster with the given reassignments cancelled and the others
// finished, and turns the answer into a plan for the cluster as it is.
func (f *flights) try(planner func(Cluster) (Plan, error), cancelled map[int]bool) (try, error) {
	shown := f.cluster
	shown.Partitions = slices.Clone(shown.Partitions)
	for _, i := range f.at {
		f.settle(&shown.Partitions[i], cancelled[i])
	}
	p, err := planner(shown)
	if err != nil {
		return try{}, err
	}
	t, planned := try{cancelled: cancelled}, map[int]Change{}
	changes := slices.DeleteFunc(p.Changes, func(ch Change) bool {
		i, moving := f.at[ch.ID()]
		if moving {
			planned[i] = ch
		}
		return moving
	})
	refused, needed := maps.Clone(cancelled), []PartitionID(nil)
	for _, i := range f.at {
		part := &f.cluster.Partitions[i]
		ch, ok := planned[i]
		if !ok && cancelled[i] && !slices.Contains(f.optional, i) {
			needed = append(needed, part.ID())
		}
		if !ok {
			ch = part.Change(Placement{Replicas: shown.Partitions[i].Replicas}, ReasonRedirect)
		} else if slices.Equal(ch.To.Replicas, part.From().Replicas) {
			ch.Reason = ReasonRedirect
		}
		// A new order is not worth starting the copy again.
		if ch.From, ch.Replaces = part.From(), part.To(); sameSet(ch.To.Replicas, ch.Replaces.Replicas) {
			continue
		}
		t.toCopy -= copyCost(part.Size)*Bytes(len(part.Adding)) - part.copied()
		if changes = append(changes, ch); !f.allows(&ch, i) {
			refused[i] = true
		}
	}
	// A change that is refused is planned again from where its reassignment started.
	// If nothing then takes the place of one that is needed, it is not redirected at all.
	for _, id := range needed {
		delete(refused, f.at[id])
		delete(f.at, id)
	}
	if len(needed) > 0 || len(refused) > len(cancelled) {
		return f.try(planner, refused)
	}
	// The bound was proven for another starting point.
	p.Changes, p.Bound = changes, Cost{}
	t.plan = p.net(f.cluster)
	for _, ch := range t.plan.Changes {
		t.toCopy += copyCost(ch.Size) * Bytes(len(ch.Added())+len(ch.DiskMoves()))
	}
	return t, nil
}

// allows reports whether a change can take the place of reassignment i. The planner
// took the targets for existing replicas and the old ones for gone. After a cancel
// the targets are new again, and an old one may be offline.
func (f *flights) allows(ch *Change, i int) bool {
	part := &f.cluster.Partitions[i]
	return f.checker.change(ch, i) == nil && !slices.ContainsFunc(ch.To.Replicas, func(id int32) bool { return ch.From.Has(id) && part.lost(f.book, id) })
}

// settle shows a reassignment as cancelled or as finished. New replicas stay out
// of the ISR as long as an old one remains to lead.
func (f *flights) settle(p *Partition, cancelled bool) {
	to := p.To()
	if cancelled {
		to = p.From()
	}
	isr := slices.DeleteFunc(slices.Clone(to.Replicas), func(id int32) bool { return !p.InSync(id) || p.lost(f.book, id) })
	if len(isr) == 0 {
		isr = slices.Clone(to.Replicas)
	}
	leader := p.CurrentLeader()
	if !to.Has(leader) {
		leader = isr[0]
	}
	p.Replicas, p.Dirs, p.ISR, p.Leader = to.Replicas, to.Dirs, isr, Known(leader)
	p.Adding, p.Removing, p.Copied = nil, nil, nil
	p.Offline, p.Observers = among(p.Offline, to.Replicas), among(p.Observers, to.Replicas)
}

// opposed returns the reassignments that t cancels, redirects or falls short on.
// With indirectly, it adds one that fills a broker for each replica that t takes
// off it, and one that empties a broker for each replica that t brings there.
func (f *flights) opposed(t try, indirectly bool) map[int]bool {
	opposed, redirected := maps.Clone(t.cancelled), map[int]bool{}
	for _, i := range f.fallenShort(t.plan) {
		redirected[i] = true
	}
	gains, losses := map[int32]int{}, map[int32]int{}
	for _, ch := range t.plan.Changes {
		if i, ok := f.at[ch.ID()]; ok {
			redirected[i] = true
			continue
		}
		for _, id := range ch.Added() {
			gains[id]++
		}
		for _, id := range ch.Removed() {
			losses[id]++
		}
	}
	spend := func(counts map[int32]int, ids []int32) bool {
		i := slices.IndexFunc(ids, func(id int32) bool { return counts[id] > 0 })
		if i >= 0 {
			counts[ids[i]]--
		}
		return i >= 0
	}
	for _, i := range f.optional {
		p := &f.cluster.Partitions[i]
		if redirected[i] || indirectly && !opposed[i] && (spend(losses, p.Adding) || spend(gains, p.Removing)) {
			opposed[i] = true
		}
	}
	return opposed
}

func sameSet(a, b []int32) bool { return len(a) == len(b) && len(minus(a, b)) == 0 }
