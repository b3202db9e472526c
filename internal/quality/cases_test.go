package quality

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/plantest"
)

// solved is a snapshot with a job, and the figures that a linear program found
// to be the best for it. The one for bytes is a lower bound.
type solved struct {
	cluster plan.Cluster
	Job     struct {
		Kind      string
		Brokers   []int32
		Balance   []string
		Tolerance float64
		Factor    int `json:"replication_factor"`
		Rules     json.RawMessage
	}
	Best map[string]float64
	aims plan.Aim
}

func read(t testing.TB, path string) solved {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	packed, err := os.ReadFile(path)
	must(err)
	r, err := gzip.NewReader(bytes.NewReader(packed))
	must(err)
	text, err := io.ReadAll(r)
	must(err)
	var s solved
	must(json.Unmarshal(text, &s))
	must(s.aims.UnmarshalText([]byte(strings.Join(s.Job.Balance, ","))))
	s.cluster, err = format.ReadCluster(bytes.NewReader(text))
	must(err)
	return s
}

func (s solved) plan(c plan.Cluster) (plan.Plan, error) {
	switch job := s.Job; job.Kind {
	case "drain":
		leaving := slices.DeleteFunc(ids(c), func(b int32) bool { return slices.Contains(job.Brokers, b) })
		return plan.Drain(c, plan.DrainOptions{Brokers: leaving})
	case "replicas":
		if job.Factor > len(s.cluster.Partitions[0].Replicas) {
			return plan.AddReplicas(c, plan.ReplicaOptions{Factor: job.Factor})
		}
		return plan.RemoveReplicas(c, plan.ReplicaOptions{Factor: job.Factor})
	case "leaders":
		return leader.Rebalance(c, leader.Options{Balance: s.aims})
	case "disks":
		return logdir.Rebalance(c, logdir.Options{Tolerance: job.Tolerance})
	default:
		return plan.Generate(c, plan.Options{Brokers: job.Brokers, Balance: s.aims, Tolerance: job.Tolerance})
	}
}

func TestSolvedClusters(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.json.gz")
	if err != nil || len(paths) != 14 {
		t.Fatalf("found %d clusters: %v", len(paths), err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".json.gz"), func(t *testing.T) {
			s := read(t, path)
			p, err := s.plan(s.cluster)
			if err != nil {
				t.Fatal(err)
			}
			s.checkValid(t, p)
			s.checkBest(t, p)
			if again, err := s.plan(s.cluster.After(p)); err != nil || !again.Empty() {
				t.Errorf("a second run gives %v, %v", again, err)
			}
		})
	}
}

func (s solved) checkValid(t *testing.T, p plan.Plan) {
	c := s.cluster
	if err := plantest.Check(c, p, plantest.Rules{Brokers: s.Job.Brokers, AnyFactor: s.Job.Factor > 0}); err != nil {
		t.Error(err)
	}
	racks := func(brokers []int32) int {
		seen := map[string]bool{}
		for _, id := range brokers {
			b, _ := c.Broker(id)
			seen[b.Rack] = true
		}
		return len(seen)
	}
	all := racks(s.Job.Brokers)
	for i, to := range targets(c, p) {
		stray := slices.ContainsFunc(to.Replicas, func(b int32) bool { return !slices.Contains(s.Job.Brokers, b) })
		if n := len(to.Replicas); stray || racks(to.Replicas) < min(n, all) || s.Job.Factor > 0 && n != s.Job.Factor {
			t.Fatalf("%v ends on %v", c.Partitions[i].ID(), to.Replicas)
		}
	}
}

func (s solved) checkBest(t *testing.T, p plan.Plan) {
	got := after(s.cluster, p, s.Job.Brokers)
	off := got.bytes.off()
	if s.Job.Kind == "disks" {
		got.copied, off = disks(s.cluster, p)
	}
	figures := map[string]float64{
		"moves": float64(got.moves), "bytes": float64(got.copied), "topic_excess": got.topicExcess(),
		"replica_squares": got.replicas.squares(), "leader_squares": got.leaders.squares(),
		"leader_spread": got.leaders.spread(), "leader_changes": float64(got.leaderChanges),
	}
	for name, best := range s.Best {
		limit := best
		switch name {
		case "topic_excess":
			// The planners minimise squares, which can cost a little of this.
			limit += max(5, float64(got.moves/50))
		case "bytes":
			if limit *= 1.02; bits.OnesCount8(uint8(s.aims)) > 1 {
				limit = best * 1.05
			}
			t.Logf("copies %.4f times the LP bound; its own bound is %.4f times that", figures[name]/best, float64(p.Bound.Bytes)/best)
			if off > s.Job.Tolerance+1e-9 {
				t.Errorf("bytes end %.5f from even", off)
			}
		}
		if figure, ok := figures[name]; !ok || figure > limit {
			t.Errorf("%s is %.0f; the best is %.0f and the limit %.0f", name, figure, best, limit)
		}
	}
}
