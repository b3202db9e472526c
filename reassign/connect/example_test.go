package connect_test

import (
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/kmove/kmove/reassign/connect"
)

// The second argument is the file that Kafka's tools take as --command-config,
// or "" for a plaintext connection. Give the client to reassign.Kafka.
func ExampleOptions() {
	options, err := connect.Options("127.0.0.1:9092, 127.0.0.1:9093", "")
	if err != nil {
		log.Fatal(err)
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.OptValue(kgo.SeedBrokers))
	// Output: [127.0.0.1:9092 127.0.0.1:9093]
}

// A service can keep its secret out of files. The client fetches a token when it
// first connects, and replaces it before it expires.
func ExampleOptionsFrom() {
	options, err := connect.OptionsFrom(map[string]string{
		"bootstrap.servers":                                 "127.0.0.1:9093",
		"security.protocol":                                 "SASL_SSL",
		"sasl.mechanism":                                    "OAUTHBEARER",
		"sasl.oauthbearer.token.endpoint.url":               "https://127.0.0.1:8443/token",
		"sasl.oauthbearer.client.credentials.client.id":     "kmove",
		"sasl.oauthbearer.client.credentials.client.secret": "from your secret store",
	})
	if err != nil {
		log.Fatal(err)
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.OptValue(kgo.SASL).([]sasl.Mechanism)[0].Name())
	// Output: OAUTHBEARER
}
