package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/twmb/franz-go/pkg/sasl"
	mskiam "github.com/twmb/franz-go/pkg/sasl/aws"
)

// iamMechanism logs in to Amazon MSK with the AWS SDK's credentials, chosen by
// the JAAS options of Amazon's Java login module. The SDK's errors are not passed
// on, because they can quote a credentials file or a credential process's output.
func (s settings) iamMechanism(jaas settings) (sasl.Mechanism, error) {
	if err := s.onlyClasses("sasl.client.callback.handler.class", "IAMClientCallbackHandler"); err != nil {
		return nil, err
	}
	provider, err := awsCredentials(jaas)
	if err != nil {
		return nil, err
	}
	return mskiam.ManagedStreamingIAM(func(ctx context.Context) (mskiam.Auth, error) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		c, err := provider.Retrieve(ctx)
		if answer, ok := errors.AsType[smithy.APIError](err); ok {
			return mskiam.Auth{}, fmt.Errorf("AWS gave no credentials (%s); check them, and the role, with: aws sts get-caller-identity", answer.ErrorCode())
		}
		if err != nil {
			return mskiam.Auth{}, errors.New("found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, name a profile, or run under an IAM role")
		}
		return mskiam.Auth{AccessKey: c.AccessKeyID, SecretKey: c.SecretAccessKey, SessionToken: c.SessionToken}, nil
	}), nil
}

// awsCredentials returns a provider that caches credentials and renews them before they expire.
func awsCredentials(jaas settings) (aws.CredentialsProvider, error) {
	early := func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }
	cfg, err := config.LoadDefaultConfig(context.Background(),
		config.WithSharedConfigProfile(jaas["awsProfileName"]),
		config.WithRegion(jaas["awsStsRegion"]),
		config.WithDefaultRegion("aws-global"), // for STS; the login itself is signed for the broker's region
		config.WithCredentialsCacheOptions(early),
		config.WithLogger(logging.Nop{}))
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return nil, fmt.Errorf("the AWS %s does not exist; check awsProfileName and AWS_PROFILE", settings{"profile": missing.Profile}.show("profile"))
	}
	if err != nil {
		return nil, errors.New("the AWS configuration cannot be loaded; check it with: aws configure list")
	}
	if jaas["awsRoleArn"] == "" {
		return cfg.Credentials, nil
	}
	if id := jaas["awsRoleAccessKeyId"]; id != "" {
		cfg.Credentials = credentials.NewStaticCredentialsProvider(id, jaas["awsRoleSecretAccessKey"], jaas["awsRoleSessionToken"])
	}
	role := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), jaas["awsRoleArn"], func(o *stscreds.AssumeRoleOptions) {
		// Policies may name the session, so the default is the Java module's.
		o.RoleSessionName = cmp.Or(jaas["awsRoleSessionName"], "aws-msk-iam-auth")
		if id := jaas["awsRoleExternalId"]; id != "" {
			o.ExternalID = &id
		}
	})
	return aws.NewCredentialsCache(role, early), nil
}
