package connect_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/kafkatest"
)

const (
	saslIAM = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=AWS_MSK_IAM\n" +
		"sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler\n"
	region = "eu-west-1"
)

// mockMSK starts a broker on loopback that admits only logins signed with the credentials.
func mockMSK(t *testing.T, admitted aws.Credentials) (addr string) {
	t.Setenv("AWS_REGION", region) // the name of a real broker gives it
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	kafkatest.Must(t, err)
	t.Cleanup(cluster.Close)
	cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		resp := req.ResponseKind().(*kmsg.SASLHandshakeResponse)
		if req.(*kmsg.SASLHandshakeRequest).Mechanism != "AWS_MSK_IAM" {
			resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		return resp, nil, true
	})
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		resp.SASLAuthBytes = []byte(`{"version":"2020_10_22","request-id":"1"}`)
		if !signedWith(t.Context(), admitted, req.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes) {
			resp.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return resp, nil, true
	})
	return cluster.ListenAddrs()[0]
}

// signedWith signs the same request with the AWS SDK's signer, which shares no
// code with franz-go's, and compares every field.
func signedWith(ctx context.Context, c aws.Credentials, payload []byte) bool {
	var got map[string]string
	if json.Unmarshal(payload, &got) != nil || got["version"] != "2020_10_22" || got["host"] != "127.0.0.1" {
		return false
	}
	at, err := time.Parse("20060102T150405Z", got["x-amz-date"])
	if err != nil {
		return false
	}
	req, err := http.NewRequest(http.MethodGet, "https://127.0.0.1/?Action=kafka-cluster:Connect&X-Amz-Expires=900", nil)
	if err != nil {
		return false
	}
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, c, req, fmt.Sprintf("%x", sha256.Sum256(nil)), "kafka-cluster", region, at)
	if err != nil {
		return false
	}
	if req.URL, err = req.URL.Parse(signed); err != nil {
		return false
	}
	for name, want := range req.URL.Query() {
		if got[strings.ToLower(name)] != want[0] {
			return false
		}
	}
	return true
}

func setAWSCredentials(t *testing.T, c aws.Credentials) {
	t.Setenv("AWS_ACCESS_KEY_ID", c.AccessKeyID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", c.SecretAccessKey)
	t.Setenv("AWS_SESSION_TOKEN", c.SessionToken)
}

func TestIAMSignsWithCredentialsFromTheEnvironment(t *testing.T) {
	user := aws.Credentials{AccessKeyID: "USER", SecretAccessKey: secret, SessionToken: "a+b/c="}
	addr := mockMSK(t, user)
	setAWSCredentials(t, user)
	kafkatest.Must(t, client(t, addr, saslIAM, module+";").Ping(t.Context()))

	t.Setenv("AWS_SECRET_ACCESS_KEY", secret+"x")
	wantError(t, client(t, addr, saslIAM, module+";").Ping(t.Context()), "SASL_AUTHENTICATION_FAILED")
}

func TestIAMAssumesARole(t *testing.T) {
	const arn = "arn:aws:iam::123456789012:role/kmove"
	addr := mockMSK(t, aws.Credentials{AccessKeyID: "ROLE", SecretAccessKey: "key", SessionToken: "token"})
	setAWSCredentials(t, aws.Credentials{AccessKeyID: "USER", SecretAccessKey: secret})
	t.Setenv("AWS_ENDPOINT_URL_STS", serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("RoleArn") != arn || r.FormValue("RoleSessionName") != "mover" || r.FormValue("ExternalId") != "7" ||
			!strings.Contains(r.Header.Get("Authorization"), "Credential=USER/") {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>%s</Message></Error></ErrorResponse>", secret)
			return
		}
		fmt.Fprintf(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>key</SecretAccessKey>"+
			"<SessionToken>token</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>",
			time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	}))
	role := module + `awsRoleArn="` + arn + `" awsRoleSessionName="mover"`
	kafkatest.Must(t, client(t, addr, saslIAM, role+` awsRoleExternalId="7";`).Ping(t.Context()))
	wantError(t, client(t, addr, saslIAM, role+";").Ping(t.Context()), "AccessDenied")
}

func TestIAMFailuresNameTheCauseAndNoSecret(t *testing.T) {
	_, err := firstMessage(t, mechanism(t, saslIAM))
	wantError(t, err, "AWS_ACCESS_KEY_ID")
	wantError(t, optionsError(t, saslIAM, module+`awsProfileName="absent";`), `profile "absent"`)
	wantError(t, optionsError(t, saslIAM, "sasl.client.callback.handler.class=com.example.Handler"), "Java code")

	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", kafkatest.File(t, "[ops]", "aws_secret_access_key="+secret))
	wantError(t, optionsError(t, saslIAM, module+`awsProfileName="ops";`), "AWS")
}
