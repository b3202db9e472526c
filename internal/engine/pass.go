package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
)

// Output is what the caller must do next.
type Output struct {
	// Facts are valid until the next call of the run.
	Facts  []journal.Fact
	Events []Event
	// Request is nil once the pass has ended.
	Request Request
	// Err is what the pass failed on. Unless [admin.Refused] says so of it, the
	// next pass may succeed.
	Err error
}

// pass is the state of the pass under way.
type pass struct {
	// todo holds what is left of the pass, in order. added holds the tasks that
	// the present task has added, which come before the rest.
	todo, added []task
	// errs holds the failures that did not stop the pass.
	errs []error
	// failingSince is when passes began to fail, or zero.
	failingSince time.Time
	// controllerErr is a write of this pass that the controller did not answer.
	controllerErr error
	// outage says that the last pass could not reach the cluster or its controller.
	outage bool
}

// task is a request with the function that takes its reply. With no request,
// the function is simply called in its turn. An error ends the pass.
type task struct {
	request Request
	take    func(Reply) error
}

// Pass begins a pass: observe, decide, record, act.
func (r *Run) Pass(now time.Time) Output {
	return r.begin(now,
		r.consultFirst, r.lookAtActive, r.closeReadings, // observe the changes in flight, and decide their steps
		r.takeSteps, r.tendCuts, // steps on topics
		r.widenWindow, r.survey, r.narrowWindow, r.giveUp, r.admit, // choose the changes to start
		r.syncConfigs, r.act, r.finish,
	)
}

// Look begins a pass that only observes, for an up-to-date [Run.Status].
func (r *Run) Look(now time.Time) Output {
	return r.begin(now, r.consultFirst, r.lookAtActive, r.lookAtConfigs)
}

// Flush returns the facts and events that have gathered outside a pass.
func (r *Run) Flush() Output {
	out := Output{Facts: r.rec.TakeUnsaved(), Events: r.events}
	r.events = nil
	return out
}

func (r *Run) begin(now time.Time, stages ...func()) Output {
	r.pass.todo, r.pass.added, r.pass.errs, r.pass.controllerErr = nil, nil, nil, nil
	r.then(stages...)
	r.now = now
	return r.advance(nil)
}

// Answer takes the reply to the latest request.
func (r *Run) Answer(now time.Time, reply Reply) Output {
	if r.now = now; len(reply.Errs) > 0 && !slices.ContainsFunc(reply.Errs, func(err error) bool { return !controllerFailed(err) }) {
		r.pass.controllerErr = reply.Errs[0]
	}
	return r.advance(r.pass.next(reply))
}

// advance goes through the tasks until one needs a reply or fails.
func (r *Run) advance(err error) Output {
	p := &r.pass
	for ; err == nil; err = p.next(Reply{}) {
		if p.todo, p.added = slices.Insert(p.todo, 0, p.added...), p.added[:0]; len(p.todo) == 0 {
			break
		}
		if request := p.todo[0].request; request != nil {
			out := r.Flush()
			out.Request = request
			return out
		}
	}
	p.outage = err != nil || p.controllerErr != nil
	out := Output{Err: cmp.Or(err, errors.Join(p.errs...))}
	switch failure := cmp.Or(out.Err, p.controllerErr); {
	case failure == nil:
		p.failingSince = time.Time{}
	case !p.failingSince.IsZero():
	case controllerFailed(failure):
		p.failingSince = r.now
		r.say(EventWarning, "the controller does not answer, as during its restart or failover; copies go on, and nothing starts until it is back: "+failure.Error())
	case !admin.Refused(failure):
		p.failingSince = r.now
		r.say(EventWarning, "trying again: "+failure.Error())
	}
	out.Facts, out.Events, r.events = r.rec.TakeUnsaved(), r.events, nil
	return out
}

func controllerFailed(err error) bool {
	return err != nil && (errors.Is(err, kerr.NotController) || errors.Is(err, kerr.RequestTimedOut))
}

func (p *pass) next(reply Reply) error {
	take := p.todo[0].take
	p.todo = slices.Delete(p.todo, 0, 1)
	return take(reply)
}

// ask has a request sent once the present task and those that it has added are done.
func (r *Run) ask(request Request, take func(Reply) error) {
	r.pass.added = append(r.pass.added, task{request, take})
}

// then has each function called in its turn, like the taker of a reply.
func (r *Run) then(fs ...func()) {
	for _, f := range fs {
		r.ask(nil, func(Reply) error {
			f()
			return nil
		})
	}
}
