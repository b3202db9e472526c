// Package logdir decides which of a broker's log directories holds a replica.
//
// [Move] sends named replicas to named dirs, [Rebalance] makes each broker's
// disks equally full, [Empty] clears a dir, and [Place] chooses the dir of each
// replica that another plan brings to a broker. Like the planners of package
// plan they are pure, and none moves a replica to another broker.
//
// Offline and cordoned dirs receive nothing, and dirs with the same
// [plan.LogDir.Volume] share its space. A replica that is in mid-move, between
// brokers or between dirs, counts where it is going and is left alone. Kafka
// refuses every disk move on a broker that has an offline dir, so none is
// planned there.
//
// A disk ceiling, from the options or else from the cluster's [plan.Rules], is a
// hard limit. Without one, plans stay under [plan.DefaultDiskFill] where they can,
// and warn where they cannot. No replica changes its broker, so pinned topics may
// change disks. [Rebalance] copies nothing on a retired broker.
package logdir
