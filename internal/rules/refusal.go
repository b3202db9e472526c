package rules

import "fmt"

// Cause is the kind of a refusal. Its values are those of plan.Cause, to which
// it converts.
type Cause string

// The causes.
const (
	CauseOffline  Cause = "offline"
	CauseBarred   Cause = "barred"
	CauseRule     Cause = "rule"
	CauseRack     Cause = "rack"
	CauseDiskFull Cause = "disk-full"
	CauseBrokers  Cause = "brokers"
)

// NoBroker is the Broker of a refusal that concerns no single one.
const NoBroker int32 = -1

// Refusal says why something may not be done. The zero Refusal allows it, so
// cmp.Or returns the first of several that refuses.
type Refusal struct {
	Cause  Cause
	Broker int32
	// Reason is a sentence that lacks its subject, which is the broker or else
	// the partition: "is offline".
	Reason string
}

func refuse(cause Cause, broker int32, reason string) Refusal { return Refusal{cause, broker, reason} }

func refusef(cause Cause, broker int32, format string, args ...any) Refusal {
	return Refusal{cause, broker, fmt.Sprintf(format, args...)}
}

// Refused reports whether the answer is no.
func (r Refusal) Refused() bool { return r.Cause != "" }

// String returns the reason as a sentence, in which "it" is the partition.
func (r Refusal) String() string {
	switch {
	case !r.Refused():
		return "allowed"
	case r.Broker == NoBroker:
		return "it " + r.Reason
	}
	return fmt.Sprintf("broker %d %s", r.Broker, r.Reason)
}
