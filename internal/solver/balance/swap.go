package balance

import "github.com/kmove/kmove/internal/solver"

// roster lists entries of the layout by the broker that they were on when it was
// made. Each broker's list is a ring, so that successive swaps try other partners.
type roster struct {
	// last gives, by broker, the entry that was tried last, plus one. Zero means
	// that the broker has none.
	last []int32
	next []int32 // by entry
}

func newRoster(s *search) roster {
	return roster{make([]int32, len(s.Brokers)), make([]int32, len(s.now.At))}
}

func (r roster) add(b, entry int32) {
	if last := r.last[b] - 1; last == none {
		r.next[entry] = entry
	} else {
		r.next[entry], r.next[last] = r.next[last], entry
	}
	r.last[b] = entry + 1
}

// each visits up to n of broker b's entries.
func (r roster) each(b int32, n int, visit func(entry int32)) {
	for began := r.last[b]; began != 0 && n > 0; n-- {
		entry := r.next[r.last[b]-1]
		visit(entry)
		if r.last[b] = entry + 1; r.last[b] == began {
			return
		}
	}
}

// topicSpread counts the replicas by broker of the topic that a sweep is at. Its
// zero value allows every move.
type topicSpread struct {
	starts []int32 // the first partition of each topic
	shares solver.TopicShares
	topic  int32
	counts []int32
	row    []solver.Share
	mates  roster
}

func newTopicSpread(s *search) topicSpread {
	if !s.KeepTopics {
		return topicSpread{}
	}
	return topicSpread{topic: none, starts: s.TopicStarts(), shares: s.TopicShares(s.now), counts: make([]int32, len(s.Brokers)), mates: newRoster(s)}
}

// entries returns the range of a topic's entries in a layout.
func (t *topicSpread) entries(l solver.Layout, topic int32) (from, to int32) {
	return l.Start[t.starts[topic]], l.Start[t.starts[topic+1]]
}

func (t *topicSpread) enter(l solver.Layout, topic int32) {
	t.topic, t.row = topic, t.shares.Of(topic)
	for i, end := t.entries(l, topic); i < end; i++ {
		t.counts[l.At[i]]++
		t.mates.add(l.At[i], i)
	}
}

func (t *topicSpread) leave(l solver.Layout) {
	for i, end := t.entries(l, t.topic); i < end; i++ {
		t.counts[l.At[i]], t.mates.last[l.At[i]] = 0, 0
	}
	t.topic = none
}

// allows reports whether a replica of the topic can go from a to b and leave it
// exactly as well spread. Such moves can always be undone.
func (t *topicSpread) allows(a, b int32) bool {
	return t.counts == nil || t.row[b].TopicCost(t.counts[b]+1) == t.row[a].TopicCost(t.counts[a])
}

func (t *topicSpread) moved(topic, a, b int32) {
	if t.counts != nil && topic == t.topic {
		t.counts[b]++
		if t.counts[a]--; t.counts[a] == 0 {
			t.mates.last[a] = 0
		}
	}
}

// longestCount is the most entries of another topic that are counted to learn
// whether one of them is a suitable partner in a swap.
const longestCount = 256

// topicAllows is topicSpread.allows for a partition of any topic.
func (s *search) topicAllows(p, a, b int32) bool {
	if !s.KeepTopics {
		return true
	}
	from, to := s.topics.entries(s.now, s.Topic[p])
	if to-from > longestCount {
		return false
	}
	var had, has int32
	for _, x := range s.now.At[from:to] {
		switch x {
		case a:
			had++
		case b:
			has++
		}
	}
	row := s.topics.shares.Of(s.Topic[p])
	return row[b].TopicCost(has+1) == row[a].TopicCost(had)
}

// swap improves on best with a pair of moves, if it can: p's replica goes from a
// to b, and a replica of another partition takes its place on a.
func (s *search) swap(p, a, b int32, best *offer) {
	first, cost, ok := s.carry(p, a, b)
	if !ok {
		return
	}
	out, alone := s.carried(p, a, 0), s.topics.allows(a, b)
	quoted := cost + s.quote(b, out) - s.quote(a, out)
	try := func(entry int32) {
		q, c := s.owner[entry], s.now.At[entry]
		if q == p || s.Fixed[q] || c == a {
			return
		}
		second, also, ok := s.carry(q, c, a)
		in := s.carried(q, c, 1)
		if !ok || quoted+also+s.quote(a, in)-s.quote(c, in) >= best.rise {
			return
		}
		net, arrives := s.scratch[2*s.dims:][:s.dims], s.Size[p]
		for d := range net {
			net[d] = in[d] - out[d]
		}
		rise := cost + also + s.rise(a, net, 1)
		if c == b {
			rise, arrives = rise+s.rise(b, net, -1), arrives-s.Size[q]
		} else {
			rise += s.rise(b, out, 1) + s.rise(c, in, -1)
		}
		if rise >= best.rise || !s.legal(q, c, a) || !s.hasRoom(b, arrives) || !s.hasRoom(a, s.Size[q]-s.Size[p]) {
			return
		}
		if same := s.Topic[q] == s.Topic[p]; same && (c == b || s.topics.allows(c, b)) || !same && alone && s.topicAllows(q, c, a) {
			s.consider(best, offer{first, second, rise})
		}
	}
	if s.KeepTopics {
		s.topics.mates.each(b, partners*s.reach, try)
	}
	if s.swapping && alone {
		s.anyone.each(b, partners*s.reach, try)
	}
	if s.swapping {
		from, to := int32(0), int32(len(s.now.At))
		if !alone {
			from, to = s.topics.entries(s.now, s.Topic[p])
		}
		for range strangers * s.reach {
			try(from + s.rng.Int32N(to-from))
		}
	}
}

// For each unit of reach, a swap tries so many partners on the broker that it goes
// to, and so many strangers from anywhere, which make it a chain of two moves.
const (
	partners  = 2
	strangers = 1
)

// carry returns the move of p's replica from a to b in the role that it has, and
// what that adds to the cost. It fails if a leader may not lead on b.
func (s *search) carry(p, a, b int32) (m move, cost float64, ok bool) {
	m = move{p, a, b, s.now.Of(p)[0]}
	if was, is := s.isCopy(p, a), s.isCopy(p, b); is && !was {
		cost = s.copyCost(p, s.copies(p))
	} else if was && !is {
		cost = -s.copyCost(p, s.copies(p)-1)
	}
	if !s.leading || m.leader != a {
		return m, cost, true
	}
	m.leader = b
	return m, cost + s.leadCost(p, b) - s.leadCost(p, a), s.mayLead(p, b)
}
