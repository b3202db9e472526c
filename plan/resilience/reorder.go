package resilience

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/plan"
)

const (
	// comfort is the share of its limit above which a broker hands leaders on. It is
	// below 1 so that brokers near the limit make room for those beyond it.
	comfort = 0.97
	// reorderPasses bounds the descent, which gains little after the first few.
	reorderPasses = 20
)

// domains numbers what fails together: each rack, or each broker if there are not
// two racks. It returns each broker's domain, and their number.
func domains(brokers []plan.Broker) (domainOf []int, n int) {
	racks := map[string]int{}
	for _, b := range brokers {
		if _, ok := racks[b.Rack]; !ok {
			racks[b.Rack] = len(racks)
		}
	}
	for i, b := range brokers {
		if len(racks) > 1 {
			i = racks[b.Rack]
		}
		domainOf, n = append(domainOf, i), max(n, i+1)
	}
	return domainOf, n
}

// exposure holds what each broker would carry with each domain lost. Brokers are
// numbered as in m.
type exposure struct {
	m        *model
	rows     []int
	domainOf []int
	// load is by broker and then by lost domain, and room is by broker.
	load [][]loads
	room []loads
}

// reorder returns the new replica orders that bring the brokers of m under their
// limits with any domain lost, or as near as it can. A planner evens out the loads
// of a whole cluster, which leaves some brokers to inherit more than others when a
// rack is lost. This is a descent on the squares of the excess, one partition at a
// time. It copies nothing, and reorders only partitions of brokers near their limit.
func (z *sizer) reorder(m *model) map[int][]int32 {
	e := z.newExposure(m)
	orders := map[int][]int32{}
	for pass, changed := 0, true; pass < reorderPasses && changed && e.overLimit(); pass++ {
		changed = false
		for i := range m.cluster.Partitions {
			p := m.cluster.Partitions[i]
			if order, ok := orders[i]; ok {
				p.Replicas = order
			}
			if order := e.improve(&p, func(id int32) bool { return z.mayLead(m, i, id) }); order != nil && m.mayReorder(&p) {
				e.add(&p, -1)
				p.Replicas, orders[i], changed = order, order, true
				e.add(&p, 1)
			}
		}
	}
	return orders
}

// mayLead reports whether a broker may be made the leader of partition i, once
// it holds a replica.
func (z *sizer) mayLead(m *model, i int, id int32) bool {
	p := &z.settled.Partitions[i]
	return (p.InSync(id) || !slices.Contains(p.Replicas, id)) && !m.book.MayLead(p.Topic, id).Refused()
}

func (m *model) mayReorder(p *plan.Partition) bool {
	return !cmp.Or(m.book.Policy(p.Topic).Held, m.book.MayRelist(p.Replicas)).Refused()
}

func (z *sizer) newExposure(m *model) *exposure {
	brokers := make([]plan.Broker, len(m.brokers))
	for n := range m.brokers {
		brokers[n] = m.brokers[n].Broker
	}
	domainOf, count := domains(brokers)
	e := &exposure{m: m, rows: z.rows, domainOf: domainOf, room: make([]loads, len(brokers))}
	for n, b := range brokers {
		var own loads
		for _, d := range z.rows {
			u := m.brokers[n].load.Usage[d]
			own[d], e.room[n][d] = u.Load+z.other(b, d), z.limit[d]*u.Capacity.Value
		}
		e.load = append(e.load, slices.Repeat([]loads{own}, count))
	}
	for i := range m.cluster.Partitions {
		p := &m.cluster.Partitions[i]
		if leader, heir := e.roles(p); heir >= 0 {
			inherited := &e.load[heir][domainOf[leader]]
			*inherited = plus(*inherited, m.gain(p, p.Replicas[0]), 1)
		}
	}
	return e
}

// roles returns the leader of p, and the broker that takes over if the leader's
// domain is lost, or -1 if there is none.
func (e *exposure) roles(p *plan.Partition) (leader, heir int32) {
	leader = e.m.index.Find(p.Replicas[0])
	for _, id := range p.Replicas[1:] {
		if b := e.m.index.Find(id); e.domainOf[b] != e.domainOf[leader] {
			return leader, b
		}
	}
	return leader, -1
}

// add adds the leading of p to its leader and its heir, or with -1 takes it away.
func (e *exposure) add(p *plan.Partition, sign float64) {
	gain := e.m.gain(p, p.Replicas[0])
	leader, heir := e.roles(p)
	for lost := range e.load[leader] {
		e.load[leader][lost] = plus(e.load[leader][lost], gain, sign)
	}
	if heir >= 0 {
		e.load[heir][e.domainOf[leader]] = plus(e.load[heir][e.domainOf[leader]], gain, sign)
	}
}

// price returns how much the squared excess of broker b rises if it gains a load
// while a domain is lost. If it carries that load now, the price is for getting there.
func (e *exposure) price(b int32, lost int, gain loads, carries bool) (sum float64) {
	for _, d := range e.rows {
		from := e.load[b][lost][d]
		if carries {
			from -= gain[d]
		}
		before, after := max(0, from/e.room[b][d]-comfort), max(0, (from+gain[d])/e.room[b][d]-comfort)
		sum += after*after - before*before
	}
	return sum
}

// improve returns a better order for p, or nil.
func (e *exposure) improve(p *plan.Partition, mayLead func(id int32) bool) (order []int32) {
	leader, heir := e.roles(p)
	if heir < 0 {
		return nil
	}
	gain := e.m.gain(p, p.Replicas[0])
	price := func(b int32, lost int) float64 {
		return e.price(b, lost, gain, b == leader || b == heir && lost == e.domainOf[leader])
	}
	leading := func(b int32) (sum float64) {
		for lost := range e.load[b] {
			if lost != e.domainOf[b] {
				sum += price(b, lost)
			}
		}
		return sum
	}
	// A change must gain a little, or rounding would keep the descent going.
	best := 0.999 * (leading(leader) + price(heir, e.domainOf[leader]))
	if best <= 0 {
		return nil
	}
	for _, first := range p.Replicas {
		a := e.m.index.Find(first)
		if a != leader && !mayLead(first) {
			continue
		}
		own := leading(a)
		for _, second := range p.Replicas {
			b := e.m.index.Find(second)
			if cost := own + price(b, e.domainOf[a]); e.domainOf[b] != e.domainOf[a] && cost < best {
				best, order = cost, slices.Clone(p.Replicas)
				solver.Promote(order, second)
				solver.Promote(order, first)
			}
		}
	}
	return order
}

func (e *exposure) overLimit() bool {
	for b, byDomain := range e.load {
		for lost, load := range byDomain {
			if lost != e.domainOf[b] && slices.ContainsFunc(e.rows, func(d int) bool { return load[d] > e.room[b][d] }) {
				return true
			}
		}
	}
	return false
}
