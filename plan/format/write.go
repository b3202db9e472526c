package format

import (
	"io"
	"maps"
	"slices"

	"github.com/kmove/kmove/plan"
)

// WriteCluster writes c as a snapshot, if it is valid. Equal clusters give
// equal bytes, and [ReadCluster] gives c back.
//
// Kafka's tool can roll back from the file: a partition in mid-move is listed
// with the replicas that it started from.
func WriteCluster(w io.Writer, c plan.Cluster) error {
	if err := c.Validate(); err != nil {
		return err
	}
	d := document{cluster: c}
	for _, b := range c.Brokers {
		d.brokers = append(d.brokers, brokerEntry{Broker: b, id: plan.Known(b.ID)})
	}
	brokers := key("brokers", list(record(brokerFields...), maxBrokers, "brokers"), func(d *document) *[]brokerEntry { return &d.brokers })
	return d.writeOwn(w, append([]field[document]{brokers.always()}, snapshotFields...), entriesField(c.Partitions, (*entry).setPartition))
}

// WritePlan writes p, if it is valid. Equal plans give equal bytes, and
// [ReadPlan] gives p back.
//
// Kafka's tool can execute the file's moves. It ignores all else: elections,
// new topics and partitions, and retention cuts.
func WritePlan(w io.Writer, p plan.Plan) error {
	if err := p.Validate(); err != nil {
		return err
	}
	d := document{cluster: plan.Cluster{ID: p.ClusterID, Rules: p.Rules}, plan: p, cost: p.Cost()}
	return d.writeOwn(w, planFields, entriesField(p.Changes, (*entry).setChange))
}

// WriteAssignment writes a exactly as Kafka's tool prints a reassignment: on
// one line, sorted, and with "any" for each log dir that is left open.
func WriteAssignment(w io.Writer, a plan.Assignment) error {
	ids := slices.SortedFunc(maps.Keys(a), plan.PartitionID.Compare)
	for _, id := range ids {
		if err := checkPlacement(a[id].Replicas, a[id].Dirs); err != nil {
			return &plan.PartitionError{Partition: id, Err: err}
		}
	}
	partitions := entriesField(ids, func(e *entry, id *plan.PartitionID) {
		to := a[*id]
		if to.Dirs == nil {
			to.Dirs = make([]string, len(to.Replicas))
		}
		e.Partition = plan.Partition{Topic: id.Topic, Partition: id.Partition, Replicas: to.Replicas, Dirs: to.Dirs}
	})
	d := document{version: plan.Known[int32](kafkaVersion)}
	return writeDocument(&writer{w: w, oneLine: true}, record(append(slices.Clip(headFields), partitions)...), &d)
}

func (d *document) writeOwn(w io.Writer, fields []field[document], partitions field[document]) error {
	d.version, d.ownVersion = plan.Known[int32](kafkaVersion), firstVersion
	if !rulesJSON.zero(&d.cluster.Rules) || slices.ContainsFunc(d.plan.Changes, plan.Change.Redirects) {
		d.ownVersion = secondVersion
	}
	return writeDocument(&writer{w: w}, record(append(slices.Concat(headFields, fields), partitions)...), d)
}

// entriesField writes items as "partitions".
func entriesField[T any](items []T, set func(*entry, *T)) field[document] {
	var e entry
	item := codec[T]{write: func(w *writer, v *T) {
		set(&e, v)
		entryJSON.write(w, &e)
	}}
	return key("partitions", list(item, maxPartitions, "partitions"), func(*document) *[]T { return &items }).always()
}
