// Package kmove plans and carries out Apache Kafka partition reassignments. It
// holds no code itself: this is the map of the packages.
//
// Planning is pure. A planner takes a snapshot and returns a plan:
//
//   - [github.com/kmove/kmove/plan]: Cluster and Plan, and where replicas
//     go: balance, drain, replace, change the replication factor.
//   - [github.com/kmove/kmove/leader]: which replica leads.
//   - [github.com/kmove/kmove/logdir]: which disk holds a replica.
//   - [github.com/kmove/kmove/plan/relief]: emergency measures, each with its undo.
//   - [github.com/kmove/kmove/throttle]: rates, their configs, and policies.
//
// These packages talk to a cluster:
//
//   - [github.com/kmove/kmove/reassign]: snapshots, the executor, journals
//     and forecasts.
//   - [github.com/kmove/kmove/reassign/connect]: client options from the
//     properties file that Kafka's tools take.
//
// Plans can be stored, shown and tested:
//
//   - [github.com/kmove/kmove/plan/format]: our files, and those of Kafka's tools.
//   - [github.com/kmove/kmove/plan/report]: a plan as text or as a page.
//   - [github.com/kmove/kmove/plan/plantest]: clusters from a few lines of
//     text, invariant checks and diffs.
//   - [github.com/kmove/kmove/reassign/reassigntest]: a cluster in memory,
//     with virtual time and faults.
//
// The directory examples has two command-line programs and code to copy, and
// the directory docs has the manual.
package kmove
