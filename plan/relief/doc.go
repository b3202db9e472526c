// Package relief plans emergency measures for overloaded brokers, which copy
// little or nothing.
//
// [Top] finds the load, and [Relieve] chooses the measures. One at a time they
// are [ShiftLeaders], [Move], [Shed] with its undo [Restore], [AddPartitions]
// and [Recreate]. [CoolPartitions] steers producers, [CheckRestart] says what
// stopping a broker would break, [ElectUnclean] revives what it broke, and
// [Create] places a new topic where there is room.
//
// A plan lists its risks in Hazards, and runs once the executor's caller accepts
// each by name. Like those of package plan these planners are pure, and leave a
// partition in mid-move alone. They also leave one that would keep a replica on
// a cordoned broker, since Kafka refuses any new replica list that names one.
//
// # Rules and disks
//
// Every planner obeys the cluster's [plan.Rules]. A new replica must fit on one
// disk, under the ceiling of the options or else of the rules. With neither, it
// goes beyond [plan.DefaultDiskFill] only if nothing else helps, and the plan
// warns. A partition with an offline replica may change its leader, but is not
// copied until it is healed. The followers of each new replica list are ordered
// so that a lost broker's leaders fall evenly on the others.
//
// # Load
//
// The option By names one of [plan.Resources]. The default, [plan.ByTraffic], is
// here the bytes per second that pass through a broker in both directions: what is
// written to its replicas, plus its egress. A partition whose egress is unknown
// counts as having one consumer. With three replicas, its leader then carries four
// times what a follower does.
//
// Brokers are compared with the others of their pool, each in proportion to its
// weight or capacity: see [plan.Resource.Portions].
//
// No measure makes a new hot spot. A broker that takes on load ends within
// [plan.DefaultTolerance] of the average of the brokers in use, or else no hotter
// than the hot brokers are left by leader changes and moves. It also stays within
// its [plan.Limits], for every load.
package relief
