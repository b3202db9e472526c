// Package kmove plans and carries out Apache Kafka partition reassignments. It
// holds no code itself: this is the map of the packages.
//
// Planning is pure. A planner takes a snapshot and returns a plan:
//
//   - [github.com/kmove/kmove/plan]: Cluster and Plan, and where replicas
//     go under your rules: balance, drain, heal, change the replication factor.
//   - [github.com/kmove/kmove/leader]: which replica leads.
//   - [github.com/kmove/kmove/logdir]: which disk holds a replica.
//   - [github.com/kmove/kmove/plan/relief]: emergency measures, each with its undo.
//   - [github.com/kmove/kmove/plan/resilience]: what a failure would do, how
//     many brokers a load needs, and which may restart together.
//   - [github.com/kmove/kmove/throttle]: rates, their configs, and policies.
//
// These packages talk to a cluster:
//
//   - [github.com/kmove/kmove/reassign]: snapshots, measuring load, the
//     executor, journals, forecasts and rolling restarts.
//   - [github.com/kmove/kmove/reassign/autopilot]: a loop that heals and
//     balances a cluster.
//   - [github.com/kmove/kmove/reassign/prom]: load from Prometheus, and
//     metrics for it.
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
//   - [github.com/kmove/kmove/reassign/autopilot/rehearsal]: the autopilot on
//     that cluster, through a month of events.
//
// The directory examples has the command-line programs and code to copy. The
// directory docs has the manual; start with docs/tasks.md.
package kmove
