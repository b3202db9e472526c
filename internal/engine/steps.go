package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// topicSteps holds the steps of a plan other than moves, until they have ended.
type topicSteps struct {
	creations []plan.Creation
	growths   []plan.Growth
	unclean   []plan.PartitionID
	// electingSince is when the unclean elections were first tried.
	electingSince time.Time
	cuts          map[string]*cut
	// awaited counts, by topic, the steps that its changes wait for.
	awaited map[string]int
	// deleted holds the topics that someone else has deleted.
	deleted map[string]bool
	// refusals holds Kafka's answer for each topic whose step it has refused.
	refusals map[string]error
	// announcedReady says that a recovery has told the caller to start its broker.
	announcedReady bool
}

func newTopicSteps(rec *journal.Record) topicSteps {
	t := topicSteps{cuts: map[string]*cut{}, awaited: map[string]int{}, deleted: map[string]bool{}, refusals: map[string]error{}}
	for _, s := range rec.Plan.Cuts {
		t.cuts[s.Topic] = newCut(s)
	}
	if rec.Ended {
		return t
	}
	t.creations = slices.DeleteFunc(slices.Clone(rec.Plan.Creations), func(s plan.Creation) bool { return rec.Topics[s.Topic].Ended() })
	t.growths = slices.DeleteFunc(slices.Clone(rec.Plan.Growths), func(s plan.Growth) bool { return rec.Topics[s.Topic].Ended() })
	t.unclean = rec.Plan.Unclean
	for _, s := range t.growths {
		t.awaited[s.Topic]++
	}
	for _, id := range t.unclean {
		t.awaited[id.Topic]++
	}
	return t
}

// left counts the steps that have not ended.
func (t *topicSteps) left() int { return len(t.creations) + len(t.growths) + len(t.unclean) }

// stepsDone counts the steps that have succeeded.
func (r *Run) stepsDone() (n int) {
	for _, mark := range r.rec.Topics {
		if mark.Stage == journal.TopicDone && mark.Detail != notDeleted {
			n++
		}
	}
	for _, id := range r.rec.Plan.Unclean {
		if !r.rec.Cancelled && r.rec.Topics[id.Topic].Stage != journal.TopicFailed && !slices.Contains(r.steps.unclean, id) {
			n++
		}
	}
	return n
}

// dropUnstarted keeps only the topics that may have been deleted. Those are
// created again, whatever else is stopped.
func (t *topicSteps) dropUnstarted(rec *journal.Record) {
	t.creations = slices.DeleteFunc(t.creations, func(s plan.Creation) bool { return rec.Topics[s.Topic].Stage == "" })
	t.growths, t.unclean = nil, nil
	clear(t.awaited)
}

// takeSteps takes each creation, growth and unclean election one request further.
func (r *Run) takeSteps() {
	t := &r.steps
	if r.rec.Cancelled {
		t.dropUnstarted(r.rec)
	}
	for _, s := range t.creations {
		if !r.rec.Paused || r.rec.Topics[s.Topic].Stage != "" {
			r.lookAtTopic(s.Topic, len(s.Replicas), func(seen []admin.Partition) { r.create(s, seen) })
		}
	}
	if r.rec.Paused {
		t.electingSince = time.Time{}
		return
	}
	for _, s := range t.growths {
		r.lookAtTopic(s.Topic, int(s.First)+len(s.Replicas), func(seen []admin.Partition) { r.grow(s, seen) })
	}
	if len(t.unclean) > 0 {
		r.ask(ReadPartitions(t.unclean), r.electUnclean)
	}
}

// unblock lets the changes on a topic start, if no other step on it comes first.
func (r *Run) unblock(topic string) {
	r.steps.awaited[topic]--
	r.surveySoon()
}

// reach records how far the step on a topic has come.
func (r *Run) reach(topic string, stage journal.Stage, detail string) {
	r.rec.Note(journal.Fact{Kind: journal.KindTopic, Topic: topic, Stage: stage, Configs: r.rec.Topics[topic].Configs, Detail: detail})
	if r.totals.progressed = r.now; detail != "" {
		r.say(EventTopic, fmt.Sprintf("topic %q: %s", topic, detail))
	}
	if t := &r.steps; r.rec.Topics[topic].Ended() {
		t.creations = slices.DeleteFunc(t.creations, func(s plan.Creation) bool { return s.Topic == topic })
		if i := slices.IndexFunc(t.growths, func(s plan.Growth) bool { return s.Topic == topic }); i >= 0 {
			t.growths = slices.Delete(t.growths, i, i+1)
			r.unblock(topic)
		}
	}
}

// stepError takes a failed request for a topic's step. A refusal fails the step,
// and anything else is tried again in the next pass. For a topic that the run
// has deleted, a refusal stops the run: resuming tries again, and cancelling gives up.
func (r *Run) stepError(topic string, err error) error {
	switch wrapped, mark := (&plan.TopicError{Topic: topic, Err: err}), r.rec.Topics[topic]; {
	case !admin.Refused(err):
		r.pass.errs = append(r.pass.errs, wrapped)
	case mark.Stage == journal.TopicDeleted && r.rec.Cancelled:
		r.reach(topic, journal.TopicFailed, fmt.Sprintf("it is deleted, and Kafka refused to create it again: %v; its configs were %v", err, mark.Configs))
	case mark.Stage == journal.TopicDeleted:
		wrapped.Err = fmt.Errorf("it is deleted, and Kafka refuses to create it again; remove the cause and resume, or cancel to give up: %w", err)
		return wrapped
	case errors.Is(err, admin.ErrDenied) && !r.rec.Cancelled:
		return wrapped
	default:
		r.steps.refusals[topic] = err
		r.reach(topic, journal.TopicFailed, "Kafka refused: "+err.Error())
	}
	return nil
}

// lookAtTopic calls use with the state of a topic's first n partitions.
func (r *Run) lookAtTopic(topic string, n int, use func([]admin.Partition)) {
	request := make(ReadPartitions, n)
	for i := range request {
		request[i] = partitionID(topic, i)
	}
	r.ask(request, func(reply Reply) error {
		for _, p := range reply.View.Partitions {
			if p.Err != nil && !errors.Is(p.Err, kerr.UnknownTopicOrPartition) {
				reply.Err = p.Err
			}
		}
		if reply.Err != nil {
			return r.stepError(topic, reply.Err)
		}
		use(reply.View.Partitions)
		return nil
	})
}

// changeTopic sends a request for a topic's step, and then calls next if there is one.
func (r *Run) changeTopic(topic string, request Request, next ...func()) {
	r.ask(request, func(reply Reply) error {
		// These say that an earlier request or someone else has done it; the next look tells.
		done := []error{kerr.TopicAlreadyExists, kerr.InvalidPartitions, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition}
		if _, configures := request.(AlterConfigs); configures {
			done = nil
		}
		if err := errors.Join(reply.Errs...); err != nil && !slices.ContainsFunc(done, func(code error) bool { return errors.Is(err, code) }) {
			return r.stepError(topic, err)
		}
		r.then(next...)
		return nil
	})
}

func (r *Run) grow(s plan.Growth, seen []admin.Partition) {
	switch first := seen[0]; {
	case first.TopicSize == 0 || first.TopicID != r.rec.TopicIDs[s.Topic]:
		r.reach(s.Topic, journal.TopicFailed, "it was deleted before it could grow")
	case first.TopicSize < s.First:
		// Partitions are never removed, so this view lags.
	case first.TopicSize == s.First && len(first.Adding)+len(first.Removing) > 0:
		// Kafka wants new partitions as long as the first one's list, which its move inflates.
	case first.TopicSize == s.First:
		r.changeTopic(s.Topic, GrowTopic(s))
	case placedAs(seen[s.First:], s.Replicas):
		r.reach(s.Topic, journal.TopicDone, fmt.Sprintf("grown to %d partitions", len(seen)))
	default:
		r.reach(s.Topic, journal.TopicFailed, fmt.Sprintf("someone else grew it to %d partitions", first.TopicSize))
	}
}

func placedAs(seen []admin.Partition, replicas [][]int32) bool {
	return slices.EqualFunc(seen, replicas, func(p admin.Partition, want []int32) bool { return slices.Equal(p.Replicas, want) })
}

// electUnclean gives a leader to the listed partitions that still lack one.
func (r *Run) electUnclean(reply Reply) error {
	t := &r.steps
	if reply.Err != nil {
		return reply.Err
	}
	if t.electingSince.IsZero() {
		t.electingSince = r.now
	}
	var leaderless []plan.PartitionID
	for i, id := range t.unclean {
		switch p := &reply.View.Partitions[i]; {
		case deleted(p, r.rec.TopicIDs[id.Topic]) || p.Err == nil && slices.Contains(reply.View.Live, p.Leader):
			r.unblock(id.Topic)
		case r.now.Sub(t.electingSince) > electTime:
			r.unblock(id.Topic)
			r.reach(id.Topic, journal.TopicFailed, fmt.Sprintf("no replica of %v is up to be made leader", id))
		default:
			leaderless = append(leaderless, id)
		}
	}
	if t.unclean = leaderless; len(leaderless) > 0 {
		r.ask(Elect{admin.Unclean, leaderless}, func(reply Reply) error {
			return errors.Join(slices.DeleteFunc(reply.Errs, func(err error) bool { return !admin.Refused(err) })...)
		})
	}
	return nil
}
