package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/ledger"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// notDeleted is the detail of a re-creation that ended with the old topic in place.
const notDeleted = "cancelled before it was deleted"

// create takes a creation through its stages. seen is the topic of that name.
func (r *Run) create(s plan.Creation, seen []admin.Partition) {
	switch {
	case s.Replace:
		r.recreate(s, seen)
	case seen[0].TopicSize == 0:
		r.changeTopic(s.Topic, CreateTopic{s.Topic, s.Replicas, s.Configs})
	case placedAs(seen, s.Replicas):
		r.reach(s.Topic, journal.TopicDone, "created")
	default:
		r.reach(s.Topic, journal.TopicFailed, "someone else created it first")
	}
}

// recreate saves the old topic's configs, deletes it, and makes a topic of the
// name what the plan asks for.
func (r *Run) recreate(s plan.Creation, seen []admin.Partition) {
	first, mark, oldID := seen[0], r.rec.Topics[s.Topic], r.rec.TopicIDs[s.Topic]
	old := first.TopicSize > 0 && first.TopicID == oldID && (mark.Stage == "" || mark.Stage == journal.TopicSaved || oldID != "")
	if !old && mark.Stage == journal.TopicSaved {
		r.reach(s.Topic, journal.TopicDeleted, "")
	}
	switch {
	case !old && mark.Stage == "":
		r.reach(s.Topic, journal.TopicFailed, "someone else deleted it first, and its configs with it")
	case mark.Stage == "":
		r.saveConfigs(s)
	case old && mark.Stage == journal.TopicSaved:
		r.deleteAndCreate(s)
	case old: // the view lags
	case first.TopicSize == 0:
		r.changeTopic(s.Topic, CreateTopic{s.Topic, s.Replicas, mark.Configs})
	case mark.Stage != journal.TopicAdopted:
		r.adopt(s, seen)
	default:
		r.complete(s, seen)
	}
}

// saveConfigs records the old topic's configs, once Kafka has said that it would
// create the new one with them.
func (r *Run) saveConfigs(s plan.Creation) {
	r.ask(ReadConfigs{{Resource: admin.Resource{Topic: s.Topic}, From: admin.AnyBroker}}, func(reply Reply) error {
		if err := reply.Configs[0].Err; err != nil {
			return r.stepError(s.Topic, err)
		}
		configs := map[string]string{}
		for _, e := range reply.Configs[0].Entries {
			// Throttle lists name replicas that the new topic does not have.
			if e.Own && (e.Value == "*" || e.Key != throttle.OutListConfig && e.Key != throttle.InListConfig) {
				configs[e.Key] = e.Value
			}
		}
		maps.Copy(configs, s.Configs)
		r.ask(ValidateTopic{s.Topic, s.Replicas, configs}, func(reply Reply) error {
			if reply.Err != nil {
				return r.stepError(s.Topic, fmt.Errorf("%w; that was a trial of creating it, so it was not deleted", reply.Err))
			}
			r.rec.Note(journal.Fact{Kind: journal.KindTopic, Topic: s.Topic, Stage: journal.TopicSaved, Configs: configs})
			r.deleteAndCreate(s)
			return nil
		})
		return nil
	})
}

// deleteAndCreate creates the new topic straight after deleting the old one,
// before a client can. A run that is stopped deletes nothing, but an earlier
// request may have, with the brokers yet to show it.
func (r *Run) deleteAndCreate(s plan.Creation) {
	if r.rec.Cancelled && r.now.Sub(r.totals.progressed) > ledger.RewriteTime {
		r.reach(s.Topic, journal.TopicDone, notDeleted)
	}
	if r.rec.Cancelled || r.rec.Paused {
		return
	}
	r.totals.progressed = r.now
	oldID := r.rec.TopicIDs[s.Topic]
	r.changeTopic(s.Topic, DeleteTopic{s.Topic, oldID}, func() {
		if oldID != "" { // without ids, only a look that shows no topic proves the old one gone
			r.reach(s.Topic, journal.TopicDeleted, "")
			r.changeTopic(s.Topic, CreateTopic{s.Topic, s.Replicas, r.rec.Topics[s.Topic].Configs})
		}
	})
}

// adopt takes over the topic that has the name after the deletion. It is usually
// the run's own. If a client created it, it may hold acknowledged records, so it
// is not deleted again: it gets its configs, and changes that put its partitions
// in place. Any beyond the plan's are placed like the first.
func (r *Run) adopt(s plan.Creation, planned []admin.Partition) {
	size, configs := planned[0].TopicSize, r.rec.Topics[s.Topic].Configs
	r.lookAtTopic(s.Topic, int(size), func(seen []admin.Partition) {
		if slices.ContainsFunc(seen, func(p admin.Partition) bool {
			return p.Err != nil || p.TopicSize != size || p.TopicID != "" && p.TopicID == r.rec.TopicIDs[s.Topic]
		}) {
			r.pass.errs = append(r.pass.errs, &plan.TopicError{Topic: s.Topic, Err: errors.New("the brokers do not agree on its partitions yet")})
			return
		}
		var writes AlterConfigs
		for _, key := range slices.Sorted(maps.Keys(configs)) {
			writes = append(writes, admin.ConfigWrite{Resource: admin.Resource{Topic: s.Topic}, Key: key, Value: configs[key]})
		}
		r.changeTopic(s.Topic, writes, func() {
			for i, p := range seen {
				if to := s.Replicas[i%len(s.Replicas)]; !slices.Equal(p.Replicas, to) && !r.rec.Cancelled {
					change := plan.Partition{Topic: s.Topic, Partition: int32(i), Replicas: p.Replicas}.Change(plan.Placement{Replicas: to}, "")
					m, at := new(move), r.rec.Add(journal.Change{Change: &change, TopicID: p.TopicID, Origin: journal.Added})
					r.add(m, r.rec.Changes[at], nil)
					// It repairs what the run itself has broken, so no gate holds it back.
					m.repair, r.sched.stale = true, true
				}
			}
			r.reach(s.Topic, journal.TopicAdopted, "")
			r.complete(s, planned)
		})
	})
}

// complete grows an adopted topic to its planned size, once its moves have ended.
func (r *Run) complete(s plan.Creation, seen []admin.Partition) {
	switch size, planned := int(seen[0].TopicSize), len(s.Replicas); {
	case r.moves.open[s.Topic] > 0:
	case r.rec.Cancelled && !placedAs(seen, s.Replicas):
		r.reach(s.Topic, journal.TopicFailed, fmt.Sprintf("a client created it again with %d partitions, and the run was cancelled before they were as planned", size))
	case size < planned:
		r.changeTopic(s.Topic, GrowTopic{Topic: s.Topic, First: int32(size), Replicas: s.Replicas[size:]})
	case size > planned:
		r.reach(s.Topic, journal.TopicFailed, fmt.Sprintf("a client created it again with %d partitions, not %d, and partitions cannot be removed", size, planned))
	default:
		r.reach(s.Topic, journal.TopicDone, "deleted and created again")
	}
}
