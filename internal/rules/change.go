package rules

import (
	"cmp"
	"slices"
)

// Change takes a partition from one replica list to another.
type Change struct {
	// From is empty for a new partition.
	From, To []int32
	// Elect says that the first replica of To is to be made leader.
	Elect bool
	// Temporary says that replicas are dropped only for a while.
	Temporary bool
}

// MayChange says which of the caller's rules a change of one of the topic's
// partitions breaks. A partition that is out of line already may change, as long
// as it gets no further out of line.
func (k *Book) MayChange(topic string, ch Change) Refusal { return k.Policy(topic).MayChange(ch) }

// MayChange is [Book.MayChange] for a topic that has this policy.
func (p *Policy) MayChange(ch Change) Refusal {
	if p.Free() {
		return Refusal{}
	}
	moves := len(ch.From) != len(ch.To)
	for _, id := range ch.To {
		if !slices.Contains(ch.From, id) {
			if moves = true; p.MayHold(id).Refused() {
				return p.MayHold(id)
			}
		}
	}
	switch {
	case !moves:
		return p.mayElect(ch)
	case len(ch.From) == 0:
		return cmp.Or(p.Conflict, p.Breach(ch.To))
	}
	return cmp.Or(p.Conflict, p.Pinned, p.keepsCounts(ch), p.mayElect(ch))
}

func (p *Policy) keepsCounts(ch Change) Refusal {
	worse := func(from, to, want int) bool { return to > max(from, want) || to < min(from, want) && !ch.Temporary }
	if p.Factor != 0 && worse(len(ch.From), len(ch.To), p.Factor) {
		return p.MayHave(len(ch.To))
	}
	for s, site := range p.sites {
		if n := p.inSite(ch.To, int32(s)); worse(p.inSite(ch.From, int32(s)), n, site.Replicas) {
			return refusef(CauseRule, NoBroker, "would have %s in site %d of %s, which asks for %d", count(n, "replica"), s+1, p.siteRule, site.Replicas)
		}
	}
	return Refusal{}
}

// mayElect lets one forbidden leader take over from another only if the
// partition has no replica that may lead.
func (p *Policy) mayElect(ch Change) Refusal {
	was, is := ch.From[0], ch.To[0]
	if was == is && !ch.Elect || was != is && !p.mayLead(was) && !slices.ContainsFunc(ch.To, p.mayLead) {
		return Refusal{}
	}
	return p.MayLead(is)
}
