package kafka

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
)

var errLeftOut = fmt.Errorf("%w: the reply says nothing about it", admin.ErrUnreachable)

// acl is a permission, spelled as kafka-acls.sh spells it. An empty topic means the cluster.
type acl struct{ operation, topic string }

var (
	describeCluster = acl{operation: "Describe"}
	alterCluster    = acl{operation: "Alter"}
)

func (a acl) missing(code error) error {
	resource := "the cluster"
	if a.topic != "" {
		resource = fmt.Sprintf("topic %q", a.topic)
	}
	return fmt.Errorf("%w: grant this principal the ACL %s on %s (%w)", admin.ErrDenied, a.operation, resource, code)
}

// codeError is one of Kafka's codes with the broker's own words for it.
type codeError struct {
	code    *kerr.Error
	message string
}

func (e *codeError) Error() string { return e.code.Message + ": " + e.message }
func (e *codeError) Unwrap() error { return e.code }

// BrokerWords returns what Kafka said in refusing a request: the message in its
// reply, or else the usual one for its code. It is false if err has no code.
func BrokerWords(err error) (string, bool) {
	if worded, ok := errors.AsType[*codeError](err); ok {
		return worded.message, true
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Description, true
	}
	return "", false
}

// failure turns a code in the reply to a request that needs a permission into
// an error, or nil.
func failure(code int16, message *string, needs acl) error {
	err := kerr.TypedErrorForCode(code)
	switch {
	case err == nil:
		return nil
	case err == kerr.ClusterAuthorizationFailed || err == kerr.TopicAuthorizationFailed:
		return needs.missing(err)
	case message != nil && *message != "":
		return &codeError{err, *message}
	}
	return err
}

// LoginFailure returns an error of the class [admin.ErrDenied] if err says that
// a broker refused the client's credentials, and otherwise nil.
func LoginFailure(err error) error {
	for _, code := range []error{kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState} {
		if errors.Is(err, code) {
			return fmt.Errorf("%w: the login failed; check the SASL mechanism, user and password (%w)", admin.ErrDenied, err)
		}
	}
	return nil
}

// unanswered explains a request that got no reply.
func unanswered(who, remedy string, cause error) error {
	if err := LoginFailure(cause); err != nil {
		return err
	}
	if errors.Is(cause, errUninformed) {
		remedy = "try again in a moment"
	}
	return fmt.Errorf("%s is %w (%w); %s", who, admin.ErrUnreachable, cause, cmp.Or(certificateRemedy(cause), remedy))
}
