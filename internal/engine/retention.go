package engine

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// shrinkTime covers Kafka's default retention check interval.
const shrinkTime = 6 * time.Minute

// cut is a retention cut while it is run.
type cut struct {
	plan.RetentionCut
	// settings are the lowered configs, and wanted says that the ledger has been
	// asked for them.
	settings []journal.Setting
	wanted   bool
	// copies are the changes that it is for.
	copies []*move
	// since is when the lower limits were seen in force, and shrunk says that
	// the copies no longer wait for them to take effect.
	since  time.Time
	shrunk bool
	// sizes holds the most that the leaders held, from just before the cut.
	sizes map[plan.PartitionID]plan.Bytes
}

func newCut(s plan.RetentionCut) *cut {
	c := &cut{RetentionCut: s, sizes: map[plan.PartitionID]plan.Bytes{}}
	lower := func(name string, to int64) {
		if s.Local {
			name = "local." + name
		}
		c.settings = append(c.settings, journal.Setting{Key: topicConfig(s.Topic, name), Value: journal.Value{Text: strconv.FormatInt(to, 10)}})
	}
	if s.To.Time.Known {
		lower("retention.ms", s.To.Time.Value.Milliseconds())
	}
	if s.To.Size.Known {
		lower("retention.bytes", int64(s.To.Size.Value))
	}
	return c
}

// include tells the cut of a change on its topic. A copy that has started shows
// that an earlier process saw the topic shrink.
func (c *cut) include(m *move) {
	if m.copies {
		c.copies = append(c.copies, m)
	}
	c.shrunk = c.shrunk || m.Started && len(m.added) > 0
}

// awaitsCut reports whether m must wait for its topic to shrink. No cut is made
// behind a closed gate, and the repairs that pass it cannot wait for one.
func (r *Run) awaitsCut(m *move) bool {
	c := r.steps.cuts[m.Topic]
	return c != nil && m.copies && !c.shrunk && !r.steps.deleted[m.Topic] && (r.cluster.gate == "" || !m.repair)
}

func (r *Run) cutsWanted() bool {
	return slices.ContainsFunc(r.rec.Plan.Cuts, func(s plan.RetentionCut) bool { return r.steps.cuts[s.Topic].wanted })
}

// tendCuts keeps each topic's retention low for as long as it has copies to
// make, and lets those start once its partitions have shrunk.
func (r *Run) tendCuts() {
	for _, s := range r.rec.Plan.Cuts {
		c := r.steps.cuts[s.Topic]
		made := c.wanted || slices.ContainsFunc(c.settings, func(s journal.Setting) bool {
			_, claimed := r.rec.Claims[s.Key]
			return claimed
		})
		c.copies = slices.DeleteFunc(c.copies, func(m *move) bool { return m.phase == ended })
		// While nothing can move, records are not deleted for it.
		need := len(c.copies) > 0 && !r.rec.Cancelled && !r.steps.deleted[c.Topic] &&
			(r.holding() == "" || made && slices.ContainsFunc(c.copies, func(m *move) bool { return m.phase == active }))
		if c.shrunk = c.shrunk && need; need && (!c.shrunk || made && !c.wanted) {
			r.watchShrink(c)
		}
		// Partitions that are small enough already need no cut.
		r.then(func() { r.wantCut(c, need && !r.steps.deleted[c.Topic] && (made || !c.shrunk)) })
	}
}

func (r *Run) wantCut(c *cut, want bool) {
	inForce := want
	for _, s := range c.settings {
		if !want {
			s.Text = ""
		}
		if want != c.wanted {
			r.ledger.Want(s.Key, s.Text, r.now)
		}
		inForce = inForce && r.ledger.InForce(s.Key)
	}
	if c.wanted = want; !inForce {
		c.since = time.Time{}
	} else if c.since.IsZero() {
		c.since = r.now
	}
}

// watchShrink looks at the leaders of the topic's copies. It also keeps a cut
// from landing on a later topic of the same name.
func (r *Run) watchShrink(c *cut) {
	r.ask(ReadPartitions(ids(c.copies)), func(reply Reply) error {
		var queries ReadLogDirs
		at := map[int32]int{}
		for i, p := range reply.View.Partitions {
			if deleted(&p, c.copies[i].TopicID) {
				r.steps.deleted[c.Topic] = true
				r.surveySoon()
			}
			if _, again := at[p.Leader]; !again {
				at[p.Leader], queries = len(queries), append(queries, admin.DirQuery{Broker: p.Leader})
			}
			queries[at[p.Leader]].Partitions = append(queries[at[p.Leader]].Partitions, c.copies[i].ID())
		}
		switch {
		case reply.Err != nil || c.shrunk || r.steps.deleted[c.Topic]:
		case !c.since.IsZero() && r.now.Sub(c.since) > shrinkTime:
			r.say(EventWarning, fmt.Sprintf("topic %q has not shrunk in %v; moving it as it is", c.Topic, shrinkTime))
			c.shrunk = true
			r.surveySoon()
		default:
			r.ask(queries, func(reply Reply) error {
				if c.shrunk = r.hasShrunk(c, reply.Dirs); c.shrunk {
					r.surveySoon()
				}
				return nil
			})
		}
		return reply.Err
	})
}

// hasShrunk reports whether each partition has become smaller, since retention
// deletes all that it can in one check, or whether they are about as small as the
// plan expects, which is all that a resumed run can go by.
func (r *Run) hasShrunk(c *cut, reports []admin.DirReport) bool {
	if !c.wanted {
		clear(c.sizes)
	}
	each := true
	var over plan.Bytes
	for _, report := range reports {
		if report.Err != nil {
			return false
		}
		for _, replica := range report.Replicas {
			most := max(c.sizes[replica.Partition], replica.Size)
			c.sizes[replica.Partition] = most
			expected := r.moves.byID[replica.Partition].Size.Value
			excess := max(0, replica.Size-expected-expected/10)
			each, over = each && (replica.Size < most || excess == 0), over+excess
		}
	}
	return each || over <= c.Saved/10
}
