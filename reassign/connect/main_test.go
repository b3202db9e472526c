package connect_test

import (
	"log"
	"os"
	"strings"
	"testing"
)

// TestMain hides this machine's AWS and Kerberos settings from every test, and
// switches off the AWS SDK's look-up of instance metadata.
func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			if err := os.Unsetenv(name); err != nil {
				log.Fatal(err)
			}
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"KRB5_CONFIG":                 os.DevNull,
		"KAFKA_OPTS":                  "",
	} {
		if err := os.Setenv(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}
