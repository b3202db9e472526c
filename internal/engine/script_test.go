package engine

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/throttle"
)

var rewrite = flag.Bool("rewrite", false, "write what the engine does into the scripts")

// TestScripts plays the scripts in testdata. There is no cluster: a script says
// what each look shows, and only configs take the values written to them.
//
//	see TEXT       brokers and partitions as plantest writes them, with ; between lines
//	down 3, up 3   a broker dies or returns
//	unset KEY      someone deletes a config wherever it is set
//	window N       limits the copies at once, for the plans that follow
//	plan TEXT      starts a run, or replaces the plan of an unfinished one
//	limit 30m      sets the stall limit
//	pass [5s]      makes a pass, after that much time
//	pause, cancel  tell the run so
//	crash          takes the run up anew from its saved facts
//
// Lines that start with > are what the engine must then record, write and say.
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("no scripts", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			s := &stage{T: t, now: time.Unix(0, 0), configs: map[journal.Key]string{}}
			want, err := os.ReadFile(file)
			s.must(err)
			for line := range strings.Lines(string(want)) {
				if !strings.HasPrefix(line, ">") {
					s.out.WriteString(line)
					command, text, _ := strings.Cut(strings.TrimSpace(line), " ")
					s.do(command, strings.ReplaceAll(text, ";", "\n"))
				}
			}
			if *rewrite {
				s.must(os.WriteFile(file, []byte(s.out.String()), 0o600))
			} else if diff := cmp.Diff(string(want), s.out.String()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

type stage struct {
	*testing.T
	now time.Time
	// first is the cluster that plans are made from, and cluster what a look shows.
	first, cluster plan.Cluster
	configs        map[journal.Key]string
	window         journal.Window
	entries        [][]byte
	run            *Run
	out            strings.Builder
}

func (s *stage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stage) say(format string, args ...any) {
	fmt.Fprintln(&s.out, ">", strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; "))
}

func (s *stage) do(command, text string) {
	number, _ := strconv.Atoi(text)
	duration, _ := time.ParseDuration(text)
	switch command {
	case "", "#":
	case "see":
		s.see(plantest.Cluster(s, text))
	case "down", "up":
		s.cluster.Brokers[number-1].Offline = command == "down"
	case "unset":
		for key := range s.configs {
			if key.Name == text {
				delete(s.configs, key)
			}
		}
	case "window":
		s.window.Total = number
	case "plan":
		s.open(text)
	case "limit":
		s.run.SetStallLimit(duration)
	case "pause":
		s.run.SetPaused(true)
	case "cancel":
		s.run.Cancel(s.now)
	case "crash":
		rec := s.record()
		NoteTakeover(rec, s.cluster)
		s.run = New(rec, s.cluster.Clone(), Options{Events: true}, s.now)
	case "pass":
		s.now = s.now.Add(duration)
		s.pass()
	default:
		s.Fatalf("unknown command %q", command)
	}
}

func (s *stage) see(c plan.Cluster) {
	if s.first.Brokers == nil {
		s.first, s.cluster = c, c.Clone()
	}
	for _, p := range c.Partitions {
		shown := find(s.cluster, p.ID())
		if p.Size = shown.Size; p.ISR == nil {
			p.ISR = p.From().Replicas
		}
		*shown = p
	}
}

func (s *stage) record() *journal.Record {
	rec, err := journal.Replay(s.entries)
	s.must(err)
	return rec
}

func (s *stage) open(targets string) {
	p, err := plan.Assign(s.first, plantest.Cluster(s, targets).Assignment())
	s.must(err)
	rec, _, err := Open(Proposal{Job: journal.Job{Plan: p}, Throttle: throttle.At(1000), Pace: journal.Pace{Window: s.window}, Now: s.now}, s.cluster, s.record())
	if err != nil {
		s.say("refused: %v", err)
		return
	}
	entry, err := journal.EncodeStart(rec.Header, rec.TakeUnsaved())
	s.must(err)
	s.entries, s.run = [][]byte{entry}, New(rec, s.cluster.Clone(), Options{Events: true}, s.now)
}

func (s *stage) pass() {
	out := s.run.Pass(s.now)
	for s.note(out); out.Request != nil; s.note(out) {
		out = s.run.Answer(s.now, s.answer(out.Request))
	}
	if s.must(out.Err); s.run.Over() {
		s.say("over: %v, with %d configs set", s.run.Outcome(), len(s.configs))
	}
}

func (s *stage) note(out Output) {
	for _, e := range out.Events {
		s.say("%s: %s", e.Kind, e.Detail)
	}
	entry, err := journal.EncodeFacts(out.Facts)
	s.must(err)
	s.entries = append(s.entries, entry)
}

func (s *stage) answer(request Request) (reply Reply) {
	switch r := request.(type) {
	case ReadPartitions:
		reply.View.Live = liveBrokers(s.cluster)
		for _, id := range r {
			reply.View.Partitions = append(reply.View.Partitions, observe(find(s.cluster, id), nil).Partition)
		}
	case ReadLogDirs:
		for _, q := range r {
			reply.Dirs = append(reply.Dirs, s.logDirs(q))
		}
	case ReadConfigs:
		for _, q := range r {
			var report admin.ConfigReport
			for _, name := range q.Keys {
				if value, set := s.configs[journal.Key{Resource: q.Resource, Name: name}]; set {
					report.Entries = append(report.Entries, admin.ConfigEntry{Key: name, Value: value, Own: true})
				}
			}
			reply.Configs = append(reply.Configs, report)
		}
	case ReadPlacement, ReadSnapshot:
		reply.Cluster = s.cluster.Clone()
	case AlterConfigs:
		s.alter(r)
		reply.Errs = make([]error, len(r))
	case Reassign:
		for _, t := range r {
			if t.Cancel {
				s.say("CANCEL %v", t.Partition)
			} else {
				s.say("REASSIGN %v to %v", t.Partition, t.Replicas)
			}
		}
		reply.Errs = make([]error, len(r))
	case Elect:
		s.say("ELECT %v", r.Partitions)
		reply.Errs = make([]error, len(r.Partitions))
	default:
		s.Fatalf("the script cannot answer %s", Describe(request))
	}
	return reply
}

// logDirs shows replicas in sync as whole, and all others as empty.
func (s *stage) logDirs(q admin.DirQuery) (report admin.DirReport) {
	for _, id := range q.Partitions {
		p, replica := find(s.cluster, id), admin.Replica{Partition: id}
		if slices.Contains(p.Replicas, q.Broker) {
			replica.Dir = "/d"
		}
		if p.InSync(q.Broker) {
			replica.Size = p.Size.Value
		}
		report.Replicas = append(report.Replicas, replica)
	}
	return report
}

func (s *stage) alter(writes AlterConfigs) {
	short := map[string]string{throttle.OutRateConfig: "out", throttle.InRateConfig: "in", throttle.OutListConfig: "out", throttle.InListConfig: "in"}
	var words []string
	claims := s.record().Claims
	for _, w := range writes {
		key, owner := journal.Key{Resource: w.Resource, Name: w.Key}, w.Resource.Topic
		if _, claimed := claims[key]; !claimed {
			s.Errorf("%v is written before its earlier value is saved", key)
		}
		if owner == "" {
			owner = fmt.Sprint(w.Resource.Broker)
		}
		if s.configs[key] = w.Value; w.Delete {
			delete(s.configs, key)
		}
		words = append(words, fmt.Sprintf("%s.%s=%s", owner, short[w.Key], w.Value))
	}
	slices.Sort(words)
	s.say("CONFIG %s", strings.Join(words, " "))
}
