package flow

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

const (
	// evenEnough is the distance from a broker's share of bytes at which swapping stops.
	evenEnough = 0.03
	// Swapping gets swapTries and one more for every so many slots, and ends
	// early after patience tries in a row have failed.
	swapTries, slotsPerTry, patience = 2500, 256, 1000
	// Few slots average out less, and are quick to try, so they get this many times more.
	thorough = 16
	// While a broker is further off than tooUneven, a swap earns triesPerSwap more.
	tooUneven, triesPerSwap = 0.1, 4
	// A try looks at some slots of the same topic, and a few of any.
	nearbySlots, distantSlots = 96, 6
)

// swapper evens out bytes by letting two slots trade brokers, where that makes
// nothing else worse. Without it, even counts could be reached by moving only
// small partitions.
type swapper struct {
	*network
	inTopic *tally
	stored  []int64
	target  []float64 // by broker, its share of the bytes
	// on lists the slots that may move by broker, and place finds each in it.
	on    [][]int32
	place []int32
	// loose lists by broker the slots that have come to it or could go back to
	// it. Only a swap with one of those can be free. Entries may be out of date.
	loose [][]int32
	rng   *rand.Rand
}

func (n *network) evenBytes() {
	w := swapper{network: n, stored: n.Stored(n.chosen)}
	w.target = solver.Apportion(n.Brokers, w.stored)
	brokers := slices.DeleteFunc(slices.Clone(n.ranked), w.even)
	if len(brokers) == 0 {
		return
	}
	w.prepare()
	earned := 0
	tries := swapTries + len(n.owner)/slotsPerTry
	if len(n.owner) <= tieSlots {
		tries *= thorough
	}
	for failures := 0; tries > 0 && failures < patience; {
		brokers = slices.DeleteFunc(append(brokers[:0], n.ranked...), func(b int32) bool { return w.even(b) || len(w.loose[b]) == 0 })
		if len(brokers) == 0 {
			return
		}
		for range len(brokers) + len(n.ranked)/8 {
			// The worse of three gets the try.
			b := brokers[w.rng.IntN(len(brokers))]
			for range 2 {
				if other := brokers[w.rng.IntN(len(brokers))]; w.distance(other) > w.distance(b) {
					b = other
				}
			}
			tries, failures = tries-1, failures+1
			if distance := w.distance(b); w.help(b) {
				if failures = 0; distance > tooUneven && earned < len(n.owner)/8 {
					tries, earned = tries+triesPerSwap, earned+triesPerSwap
				}
			}
		}
	}
}

func (w *swapper) prepare() {
	w.inTopic, w.rng = newTally(w.Model, w.chosen), rand.New(rand.NewPCG(1, 1))
	w.on, w.loose = make([][]int32, len(w.Brokers)), make([][]int32, len(w.Brokers))
	w.place = w.next // the rings have served
	for b, count := range w.Counts(w.chosen) {
		w.on[b] = make([]int32, 0, count)
	}
	for s, b := range w.chosen.At {
		if w.owner[s] != none {
			w.place[s], w.on[b] = int32(len(w.on[b])), append(w.on[b], int32(s))
			w.noteLoose(int32(s))
		}
	}
}

func (w *swapper) noteLoose(s int32) {
	offers, held, at := w.offers.Of(w.owner[s]), w.chosen.Of(w.owner[s]), w.chosen.At[s]
	if len(offers) <= len(held) && slices.Contains(offers, at) {
		return
	}
	w.loose[at] = append(w.loose[at], s)
	for _, b := range offers {
		if w.rule(w.owner[s]).mayTrade(held, at, b) {
			w.loose[b] = append(w.loose[b], s)
		}
	}
}

// distance says how far a broker is from its share, as a fraction of that, or that it is overfull.
func (w *swapper) distance(b int32) float64 {
	if w.stored[b] > w.Brokers[b].Room {
		return math.Inf(1)
	}
	return math.Abs(w.surplus(b)) / max(1, w.target[b])
}

func (w *swapper) surplus(b int32) float64 { return float64(w.stored[b]) - w.target[b] }

func (w *swapper) even(b int32) bool { return w.distance(b) <= evenEnough }

// help tries one swap that involves broker b.
func (w *swapper) help(b int32) bool {
	s := w.loose[b][w.rng.IntN(len(w.loose[b]))]
	if w.chosen.At[s] != b {
		return w.try(s, b)
	}
	p := w.owner[s]
	if offers := w.offers.Of(p); len(offers) > 0 && (!w.roam || w.rng.IntN(2) > 0) {
		first := w.rng.IntN(len(offers))
		for i := range offers {
			if back := offers[(first+i)%len(offers)]; w.rule(p).mayTrade(w.chosen.Of(p), b, back) {
				return w.try(s, back)
			}
		}
	}
	others := w.ranked
	if g := w.rule(p).groupOf[b]; w.roam && g != nil && w.rng.IntN(4) > 0 {
		others = g.brokers
	}
	return w.try(s, others[w.rng.IntN(len(others))])
}

// try sends slot s to broker there, for the best slot that it finds in return.
func (w *swapper) try(s, there int32) bool {
	p, here := w.owner[s], w.chosen.At[s]
	moves, ok := w.extraMoves(s, there)
	if !ok || len(w.on[there]) == 0 {
		return false
	}
	best, bestRelief, bestGain := int32(none), int64(0), 0.0
	// Moving one more first replica costs an election, which a small gain is not worth.
	urgent := max(w.distance(here), w.distance(there)) > tooUneven
	consider := func(back int32) {
		q := w.owner[back]
		shift := w.Size[p] - w.Size[q]
		relief := w.overflow(here, 0) + w.overflow(there, 0) - w.overflow(here, -shift) - w.overflow(there, shift)
		gain := float64(shift) * (w.surplus(here) - w.surplus(there) - float64(shift))
		if relief < bestRelief || relief == bestRelief && gain <= bestGain {
			return
		}
		if !urgent && w.extraFirsts(s, there)+w.extraFirsts(back, here) > 0 {
			return
		}
		if more, ok := w.extraMoves(back, here); ok && moves+more <= 0 &&
			(w.Topic[p] == w.Topic[q] || w.inTopic.gain(p, here, there)+w.inTopic.gain(q, there, here) >= 0) {
			best, bestRelief, bestGain = back, relief, gain
		}
	}
	first, end := w.slots[w.topics[w.Topic[p]]], w.slots[w.topics[w.Topic[p]+1]]
	first += w.rng.Int32N(max(1, end-first-nearbySlots+1))
	for i, b := range w.chosen.At[first:min(end, first+nearbySlots)] {
		if back := first + int32(i); b == there && w.owner[back] != none {
			consider(back)
		}
	}
	for range distantSlots {
		consider(w.on[there][w.rng.IntN(len(w.on[there]))])
	}
	if best == none {
		return false
	}
	q := w.owner[best]
	w.inTopic.move(p, s, there)
	w.inTopic.move(q, best, here)
	w.stored[here] += w.Size[q] - w.Size[p]
	w.stored[there] += w.Size[p] - w.Size[q]
	w.place[s], w.place[best] = w.place[best], w.place[s]
	w.on[there][w.place[s]], w.on[here][w.place[best]] = s, best
	w.noteLoose(s)
	w.noteLoose(best)
	return true
}

// extraMoves returns what sending slot s to broker b adds, and whether it may go.
func (w *swapper) extraMoves(s, b int32) (int64, bool) {
	p, from := w.owner[s], w.chosen.At[s]
	before, _ := w.cost(p, from)
	after, ok := w.cost(p, b)
	return after - before, ok && w.rule(p).mayTrade(w.chosen.Of(p), from, b)
}

// extraFirsts returns how many more first replicas move if slot s goes to broker b.
func (w *swapper) extraFirsts(s, b int32) int {
	switch {
	case w.isFirst(s):
		return 1
	case w.roam && b == w.Home.Of(w.owner[s])[0]:
		return -1
	}
	return 0
}

func (w *swapper) overflow(b int32, change int64) int64 {
	return max(0, w.stored[b]+change-w.Brokers[b].Room)
}
