package prom_test

import (
	"context"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/prom"
)

func ExampleSource() {
	client, err := kgo.NewClient(kgo.SeedBrokers("localhost:9092"))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	ctx, kafka := context.Background(), reassign.Kafka(client)

	metrics, err := prom.NewSource(prom.Options{
		Address: "http://localhost:9090", Labels: map[string]string{"strimzi_io_cluster": "main"}, History: 24 * time.Hour,
	})
	if err != nil {
		log.Fatal(err)
	}
	meter := reassign.LoadMeter{Sources: []reassign.LoadSource{reassign.Sampler{Admin: kafka, History: 24 * time.Hour}, metrics}}

	cluster, err := reassign.Snapshot(ctx, kafka)
	if err != nil {
		log.Fatal(err)
	}
	cluster, notes, err := meter.Measure(ctx, cluster)
	if err != nil {
		log.Fatal(err)
	}
	log.Println(cluster.Loads(), notes)
}
