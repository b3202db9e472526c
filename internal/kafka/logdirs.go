package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// LogDirs implements [admin.Driver].
func (d *Driver) LogDirs(ctx context.Context, queries []admin.DirQuery) []admin.DirReport {
	reports := make([]admin.DirReport, len(queries))
	scatter(len(queries), func(i int) int32 { return queries[i].Broker }, func(_ int32, indexes []int) {
		for _, i := range indexes {
			reports[i] = d.logDirs(ctx, queries[i])
		}
	})
	return reports
}

// A broker needs time for each replica that it describes, so a long list is
// asked for in pieces. After a piece that got no reply, they become smaller.
const (
	largestPiece  = 2048
	smallestPiece = 32
	// wholeBound bounds the request for all that a broker holds.
	wholeBound = 30 * time.Second
)

// patientRequest lifts the client's limit of ten seconds for a request that has
// no timeout of its own. It also makes the client use its connection for slow
// requests, so that others need not queue behind this one.
type patientRequest struct {
	*kmsg.DescribeLogDirsRequest
	bound time.Duration
}

func (r patientRequest) Timeout() int32 { return millis(r.bound) }

func (d *Driver) logDirs(ctx context.Context, q admin.DirQuery) admin.DirReport {
	if !q.All {
		return d.logDirsInPieces(ctx, q.Broker, q.Partitions)
	}
	// A broker that answers nothing at all is not worth the long wait.
	if _, err := ask[*kmsg.MetadataResponse](ctx, d, q.Broker, metadataRequest([]string{}), brief); err != nil {
		return admin.DirReport{Err: err}
	}
	// Only this request shows orphans, and topics that the caller may not describe.
	whole := d.describeLogDirs(ctx, q, d.wholeBound)
	if !errors.Is(whole.Err, errNoReply) {
		return whole
	}
	c, err := d.Metadata(ctx)
	if err != nil {
		return whole
	}
	var ids []plan.PartitionID
	for i := range c.Partitions {
		if p := &c.Partitions[i]; slices.Contains(p.Replicas, q.Broker) {
			ids = append(ids, p.ID())
		}
	}
	report := d.logDirsInPieces(ctx, q.Broker, ids)
	if report.Err == nil {
		report.Replicas = slices.DeleteFunc(report.Replicas, func(r admin.Replica) bool { return r.Dir == "" })
		report.Partial = fmt.Errorf("it did not list all that it holds in %v, so orphans and hidden topics on it are unknown", d.wholeBound)
	}
	return report
}

func (d *Driver) logDirsInPieces(ctx context.Context, broker int32, ids []plan.PartitionID) admin.DirReport {
	var report admin.DirReport
	for size := largestPiece; ; {
		n := min(size, len(ids))
		piece := d.describeLogDirs(ctx, admin.DirQuery{Broker: broker, Partitions: ids[:n]}, sized(brief, n))
		switch {
		case errors.Is(piece.Err, errNoReply) && n > smallestPiece:
			size = max(n/8, smallestPiece)
			continue
		case piece.Err != nil:
			return piece
		}
		report.Dirs, report.Replicas = piece.Dirs, append(report.Replicas, piece.Replicas...)
		if ids = ids[n:]; len(ids) == 0 {
			return report
		}
	}
}

// describeLogDirs answers a query with one request.
func (d *Driver) describeLogDirs(ctx context.Context, q admin.DirQuery, bound time.Duration) admin.DirReport {
	req := patientRequest{kmsg.NewPtrDescribeLogDirsRequest(), bound}
	if !q.All {
		req.Topics = []kmsg.DescribeLogDirsRequestTopic{} // nil would ask for everything
		for topic, partitions := range byTopic(q.Partitions) {
			req.Topics = append(req.Topics, kmsg.DescribeLogDirsRequestTopic{Topic: topic, Partitions: partitions})
		}
	}
	resp, err := ask[*kmsg.DescribeLogDirsResponse](ctx, d, q.Broker, req, bound)
	if err == nil {
		err = failure(resp.ErrorCode, nil, describeCluster)
	}
	if err == nil && len(resp.Dirs) == 0 && resp.Version < 3 {
		err = describeCluster.missing(kerr.ClusterAuthorizationFailed) // Kafka before 3.2 has no other way to say so
	}
	if err != nil {
		return admin.DirReport{Err: err}
	}

	var report admin.DirReport
	held := map[plan.PartitionID]admin.Replica{}
	for _, dir := range resp.Dirs {
		out := admin.Dir{Path: dir.Dir, Offline: dir.ErrorCode != 0, Cordoned: dir.IsCordoned}
		if !out.Offline && dir.TotalBytes > 0 && dir.UsableBytes >= 0 {
			out.Total, out.Usable = plan.Known(plan.Bytes(dir.TotalBytes)), plan.Known(plan.Bytes(dir.UsableBytes))
		}
		report.Dirs = append(report.Dirs, out)
		for _, t := range dir.Topics {
			for _, p := range t.Partitions {
				id := partitionID(t.Topic, p.Partition)
				r := held[id]
				if r.Partition = id; p.IsFuture {
					r.FutureDir, r.FutureSize = dir.Dir, plan.Bytes(p.Size)
				} else {
					r.Dir, r.Size = dir.Dir, plan.Bytes(p.Size)
				}
				held[id] = r
			}
		}
	}
	slices.SortFunc(report.Dirs, func(a, b admin.Dir) int { return cmp.Compare(a.Path, b.Path) })
	wanted := q.Partitions
	if q.All {
		wanted = slices.SortedFunc(maps.Keys(held), plan.PartitionID.Compare)
	}
	report.Replicas = make([]admin.Replica, len(wanted))
	for i, id := range wanted {
		report.Replicas[i] = held[id]
		report.Replicas[i].Partition = id
	}
	return report
}

// MoveDirs implements [admin.Driver].
func (d *Driver) MoveDirs(ctx context.Context, moves []admin.DirMove) []error {
	errs := d.StartDirMoves(ctx, moves)
	for i, err := range errs {
		if errors.Is(err, kerr.ReplicaNotAvailable) || errors.Is(err, kerr.UnknownTopicOrPartition) {
			errs[i] = nil // the broker has noted the dir for when the replica arrives
		}
	}
	return errs
}

// StartDirMoves is [Driver.MoveDirs], but gives Kafka's code for a replica that
// the broker does not hold yet.
func (d *Driver) StartDirMoves(ctx context.Context, moves []admin.DirMove) []error {
	errs := make([]error, len(moves))
	scatter(len(moves), func(i int) int32 { return moves[i].Broker }, func(broker int32, indexes []int) {
		dirs := map[string][]plan.PartitionID{}
		for _, i := range indexes {
			dirs[moves[i].Dir] = append(dirs[moves[i].Dir], moves[i].Partition)
		}
		req := kmsg.NewPtrAlterReplicaLogDirsRequest()
		for path, ids := range dirs {
			dir := kmsg.AlterReplicaLogDirsRequestDir{Dir: path}
			for topic, partitions := range byTopic(ids) {
				dir.Topics = append(dir.Topics, kmsg.AlterReplicaLogDirsRequestDirTopic{Topic: topic, Partitions: partitions})
			}
			req.Dirs = append(req.Dirs, dir)
		}

		resp, err := ask[*kmsg.AlterReplicaLogDirsResponse](ctx, d, broker, req, sized(brief, len(indexes)))
		answers := outcomes[plan.PartitionID]{whole: err}
		if err == nil {
			for _, t := range resp.Topics {
				for _, p := range t.Partitions {
					answers.set(partitionID(t.Topic, p.Partition), failure(p.ErrorCode, nil, alterCluster))
				}
			}
		}
		for _, i := range indexes {
			errs[i] = answers.of(moves[i].Partition)
		}
	})
	return errs
}
