package admin

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/plan"
)

var (
	// ErrDenied is the class of authentication and authorization failures.
	// Drivers wrap it together with Kafka's code, and name the missing ACL.
	ErrDenied = errors.New("not allowed")
	// ErrUnreachable is the class of requests that got no answer.
	ErrUnreachable = errors.New("unreachable")
	// ErrUnsupported is the class of features that the brokers lack.
	ErrUnsupported = fmt.Errorf("%w on this cluster", plan.ErrImpossible)
)

// NoRates is the error for a broker that refuses throttle rates.
func NoRates(broker int32, cause error) error {
	return fmt.Errorf("%w: broker %d takes no throttle rates (%w); limit replication with the cluster's own settings, and run with an unlimited throttle",
		ErrUnsupported, broker, cause)
}

// StrayWarning is for a broker that loses replicas while it is offline. No
// request shows the directories that Kafka then leaves, so only this can tell of them.
func StrayWarning(broker int32) string {
	return fmt.Sprintf("broker %d loses replicas while it is offline; if it comes back with its data, Kafka may keep them "+
		"in its log dirs as directories named *-stray, which take up space until someone deletes them", broker)
}

// Refused reports whether asking again would get the same answer.
func Refused(err error) bool {
	if errors.Is(err, ErrDenied) || errors.Is(err, ErrUnsupported) {
		return true
	}
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok || code.Retriable {
		return false
	}
	// These say that the state is not what was last seen, or say nothing at all.
	for _, passing := range []error{
		kerr.UnknownServerError, kerr.NoReassignmentInProgress, kerr.ReassignmentInProgress, kerr.TopicAlreadyExists,
	} {
		if errors.Is(code, passing) {
			return false
		}
	}
	return true
}
