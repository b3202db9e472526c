package relief

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// cooler gathers the steps that take load off hot brokers into one plan.
type cooler struct {
	*model
	opts   Options
	givers []*giver
	// takers lists by rack the brokers that may be given replicas, and suitable is
	// where those that suit one partition are gathered.
	takers   [][]*broker
	suitable []*broker
	inScope  map[string]bool
	// edits is by place in Partitions.
	edits   []edit
	growths []plan.Growth
	spent   plan.Cost
	// steps counts those taken. Partitions not edited after step since are passed over.
	steps, since int
	// busiest is the most bytes per second that one broker served its clients.
	busiest float64
	// cramped says that a replica was too large for the budget or the disks.
	cramped bool
	// full says that a broker was passed over for lack of room.
	full bool
}

// giver is a hot broker.
type giver struct {
	*broker
	// goal is the heat to aim for, and enough the heat at which only steps that
	// cost nothing are still worth taking.
	goal, enough float64
	// held lists the places in Partitions of its replicas that may change.
	held []int
	// stuck is the load that had to stay, by cause.
	stuck map[plan.Cause]obstacle
	// noise is the heat that the rounding of sums may leave behind.
	noise float64
}

// edit is a partition as the steps so far leave it. Its list is never changed in place.
type edit struct {
	replicas []int32
	leader   int32
	dirs     map[int32]string
	// copies counts its new replicas, and gain is the load that they take over.
	copies int
	gain   float64
	// size is what a copy takes, after any cut.
	size plan.Bytes
	// step is the number of the last one that changed it, or 0.
	step int
	shed bool
}

func newCooler(c plan.Cluster, opts Options) (*cooler, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	m, err := newModel(c, request{by: opts.By, onto: opts.Onto, barred: opts.Hot, maxDiskFill: opts.MaxDiskFill, ignoreRacks: opts.IgnoreRacks})
	if err != nil {
		return nil, err
	}
	k := &cooler{model: m, opts: opts, takers: make([][]*broker, len(m.book.Racks())), edits: make([]edit, len(c.Partitions)), since: -1}
	if k.inScope, err = opts.Topics.Select(c); err != nil {
		return nil, err
	}
	for _, b := range m.brokers {
		if b.chosen {
			k.takers[b.rack] = append(k.takers[b.rack], b)
		}
		if k.busiest, b.hot = max(k.busiest, b.led), slices.Contains(opts.Hot, b.ID); b.hot {
			k.givers = append(k.givers, k.newGiver(b))
		} else {
			b.pool.warmest = max(b.pool.warmest, b.heat(0))
		}
	}
	k.findHeld()
	return k, nil
}

// newGiver sets a hot broker's goal: the reduction that was asked for, or else
// the average, and no more than its capacity.
func (k *cooler) newGiver(b *broker) *giver {
	heat := b.heat(0)
	g := &giver{broker: b, goal: b.pool.fair, enough: tolerated(b.pool.fair), stuck: map[plan.Cause]obstacle{}, noise: heat * 1e-9}
	if k.opts.Reduce > 0 {
		g.goal = heat * (1 - k.opts.Reduce)
		g.enough = g.goal
		return g
	}
	if heat <= g.enough {
		g.goal = g.enough
	}
	for d, r := range k.rows {
		if use := b.load.rows[d]; r.relieved && use > b.capacity[d] {
			within := heat * b.capacity[d] / use
			g.goal, g.enough = min(g.goal, within), min(g.enough, within)
		}
	}
	return g
}

func (k *cooler) findHeld() {
	givers := make(map[int32]*giver, len(k.givers))
	for _, g := range k.givers {
		givers[g.ID] = g
	}
	for i := range k.Partitions {
		p := &k.Partitions[i]
		k.edits[i] = edit{replicas: p.To().Replicas, leader: p.CurrentLeader(), size: p.Size.Value}
		for _, id := range p.Replicas {
			switch g := givers[id]; {
			case g == nil || g.Offline || !k.hasLeader(p):
			case !k.inScope[p.Topic]:
				g.keep(i, k.carried(g, i).sum, outOfScope)
			case p.Moving():
				g.keep(i, k.carried(g, i).sum, moving)
			default:
				g.held = append(g.held, i)
			}
		}
	}
}

// carried returns the load that a partition puts on g.
func (k *cooler) carried(g *giver, i int) load {
	e := &k.edits[i]
	if !slices.Contains(e.replicas, g.ID) {
		return load{}
	}
	d := k.demand(i, len(e.replicas))
	return d.on(e.leader == g.ID)
}

// candidate is a partition, and how much is to be had by changing it.
type candidate struct {
	at    int
	worth float64
	// gain breaks ties.
	gain float64
	// late puts it behind all that are not.
	late bool
}

// cool offers step the candidates of whichever broker is hottest, the best
// first, until each broker is at its level or has none left.
func (k *cooler) cool(level func(*giver) float64, rate func(*giver, int) (candidate, bool), step func(*giver, int)) {
	queues := make([][]candidate, len(k.givers))
	for n, g := range k.givers {
		if g.heat(0) <= level(g) {
			continue
		}
		if k.since < 0 {
			// What stops this measure says more than what stopped the milder ones.
			maps.DeleteFunc(g.stuck, func(c plan.Cause, _ obstacle) bool {
				return c != plan.CauseBudget && c != plan.CauseScope && c != plan.CauseMoving
			})
		}
		queues[n] = make([]candidate, 0, len(g.held))
		for _, i := range g.held {
			if k.edits[i].step <= k.since {
				continue
			}
			if c, ok := rate(g, i); ok {
				queues[n] = append(queues[n], c)
			}
		}
		slices.SortFunc(queues[n], k.better)
	}
	for {
		hottest, top, second := -1, math.Inf(-1), math.Inf(-1)
		for n, g := range k.givers {
			switch heat := g.heat(0); {
			case len(queues[n]) == 0 || heat <= level(g):
			case heat > top:
				hottest, top, second = n, heat, top
			default:
				second = max(second, heat)
			}
		}
		if hottest < 0 {
			return
		}
		// A turn lasts until it is a little cooler than the next, which saves
		// looking for the hottest after every small step.
		g, queue := k.givers[hottest], queues[hottest]
		for ; len(queue) > 0 && g.heat(0) >= second-math.Abs(second)/1000 && g.heat(0) > level(g); queue = queue[1:] {
			step(g, queue[0].at)
		}
		queues[hottest] = queue
	}
}

// repeat takes the measures in turn for as long as a change to a partition makes
// way for another: a new replica can lead, and an old leader is lighter to move.
func (k *cooler) repeat(measures func()) {
	for k.since != k.steps {
		before := k.steps
		measures()
		k.since = before
	}
	k.since = -1
}

func (k *cooler) better(a, b candidate) int {
	switch {
	case a.late != b.late:
		return falseFirst(a.late, b.late)
	case a.worth != b.worth:
		return cmp.Compare(b.worth, a.worth)
	case a.gain != b.gain:
		return cmp.Compare(b.gain, a.gain)
	}
	return k.byName(a.at, b.at)
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func toGoal(g *giver) float64   { return g.goal }
func toEnough(g *giver) float64 { return g.enough }

// A limit reports whether a step may leave its taker and its giver with these heats.
type limit func(in *pool, taker, giver float64) bool

// upToUsual and upToFair keep takers near an average.
func (k *cooler) upToUsual(in *pool, taker, giver float64) bool {
	return k.upTo(in.usual, taker, giver)
}
func (k *cooler) upToFair(in *pool, taker, giver float64) bool { return k.upTo(in.fair, taker, giver) }

// upTo lets the giver end cooler than the taker only for a caller who asks for a
// given reduction, and so knows better than the figures which of them is hotter.
func (k *cooler) upTo(average, taker, giver float64) bool {
	return taker <= tolerated(average) && (taker <= giver || k.opts.Reduce > 0)
}

// belowGiver lets takers rise above the average while that lowers the peak.
func belowGiver(in *pool, taker, giver float64) bool { return max(taker, in.warmest) <= giver }

// overloads says why b cannot take over a load from g. Where traffic is relieved,
// b must also not come to serve clients more than the busiest leader did.
func (k *cooler) overloads(b *broker, g *giver, more load, served float64, allowed limit) rules.Refusal {
	if !allowed(b.pool, b.heat(more.sum), g.heat(-more.sum)) ||
		served > 0 && k.rows[0].Aim == plan.ByTraffic && b.led+served > k.busiest*max(1, b.Weight.Or(1)) {
		return tooLarge
	}
	return k.exceeds(b, more)
}

// take makes e the partition's new state, unless Kafka, the rules or the budget forbid it.
func (k *cooler) take(g *giver, i int, e edit) bool {
	p, was := &k.Partitions[i], k.edits[i]
	// A new first replica is elected, so the one that is to lead goes first.
	if k.elects(i, e) {
		e.replicas = append([]int32{e.leader}, without(e.replicas, e.leader)...)
	}
	cost := plan.Cost{Moves: e.copies - was.copies, Bytes: plan.Bytes(e.copies-was.copies) * e.size}
	if k.elects(i, e) && !k.elects(i, was) {
		cost.LeaderChanges = 1
	}
	policy := k.book.Policy(p.Topic)
	no := cmp.Or(policy.Held, policy.MayChange(rules.Change{From: p.Replicas, To: e.replicas, Elect: k.elects(i, e), Temporary: e.shed}))
	if !slices.Equal(e.replicas, p.Replicas) {
		no = cmp.Or(k.book.MayRelist(e.replicas), no)
	}
	if !k.affords(cost) {
		no = cmp.Or(no, overBudget)
	}
	if no.Refused() {
		g.keep(i, k.carried(g, i).sum, no)
		return false
	}
	k.charge(was.replicas, was.leader, -1, k.demand(i, len(was.replicas)))
	k.charge(e.replicas, e.leader, 1, k.demand(i, len(e.replicas)))
	for _, id := range e.replicas {
		if b := k.byID(id); !b.hot {
			b.pool.warmest = max(b.pool.warmest, b.heat(0))
		}
	}
	k.steps++
	e.step = k.steps
	k.edits[i] = e
	k.spent.Moves += cost.Moves
	k.spent.Bytes += cost.Bytes
	k.spent.LeaderChanges += cost.LeaderChanges
	return true
}

func (k *cooler) affords(c plan.Cost) bool {
	b := &k.opts.Budget
	return k.spent.Bytes+c.Bytes <= b.Bytes.Or(math.MaxInt64) && k.spent.Moves+c.Moves <= b.Moves.Or(math.MaxInt) &&
		k.spent.LeaderChanges+c.LeaderChanges <= b.LeaderChanges.Or(math.MaxInt)
}

func (k *cooler) elects(i int, e edit) bool {
	return e.leader != k.Partitions[i].CurrentLeader() || e.replicas[0] != k.Partitions[i].Replicas[0]
}

// without returns a copy of replicas that lacks id.
func without(replicas []int32, id int32) []int32 {
	return slices.DeleteFunc(slices.Clone(replicas), func(b int32) bool { return b == id })
}

// plan returns the steps taken. Those that copy nothing start first, and then
// those with the most relief per byte.
func (k *cooler) plan() plan.Plan {
	p := plan.Plan{Growths: k.growths, MaxDiskFill: k.ceiling}
	var edited []int
	for i := range k.edits {
		if k.edits[i].step > 0 {
			edited = append(edited, i)
		}
	}
	slices.SortFunc(edited, k.byName)
	var copied []candidate
	var lists []newList
	for _, i := range edited {
		e, part := &k.edits[i], &k.Partitions[i]
		if e.copies > 0 {
			copied = append(copied, candidate{at: i, worth: perByte(e.gain, plan.Bytes(e.copies)*e.size), gain: e.gain})
		}
		lists = append(lists, newList{i, part.Topic, e.replicas, slices.Equal(e.replicas, part.Replicas)})
	}
	for _, s := range k.growths {
		lists = append(lists, newLists(s.Topic, s.Replicas)...)
	}
	k.orderFollowers(lists)
	slices.SortFunc(copied, k.better)
	behind := make(map[int]int, len(copied))
	for n, c := range copied {
		behind[c.at] = n + 1
	}
	p.Changes = make([]plan.Change, 0, len(edited))
	for _, i := range edited {
		e, part := k.edits[i], &k.Partitions[i]
		ch := part.Change(placement(e.replicas, e.dirs), plan.ReasonRelief)
		ch.Elect = e.leader != part.CurrentLeader() && e.leader == part.Replicas[0]
		ch.Temporary = e.shed
		if ch.Priority = len(copied) - behind[i]; e.copies > 0 {
			ch.Size = plan.Known(e.size)
		}
		p.Changes = append(p.Changes, ch)
	}
	p.Cuts, p.Shortfalls = k.cuts(edited)
	for _, g := range k.givers {
		p.Shortfalls = append(p.Shortfalls, k.shortfalls(g)...)
	}
	return p.For(k.Cluster)
}
