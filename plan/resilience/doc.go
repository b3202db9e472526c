// Package resilience answers an operator's questions about the day a broker
// stops. It is pure: it takes a [plan.Cluster] and changes nothing.
//
//   - [WhatIf] says what the loss of brokers, disks or racks would do, and
//     [Each] ranks every single failure.
//   - [Size] finds how many brokers the load needs, with a plan that proves it.
//   - [RestartWaves] groups the brokers that may be down together.
//
// # The model
//
// When a leader is lost, Kafka elects the first replica in the partition's list
// that is live and in sync. That broker then carries a leader's load in place of
// a follower's, for each row of [plan.Resources]. Nothing is copied, so no
// survivor stores more. A leader's egress goes on counting its lost followers,
// because it must feed them as soon as they return.
//
// A reassignment can end at any moment, so a partition that is moving is judged
// both as it is and as it will be.
//
// Capacities come from the brokers and from the cluster's [plan.Rules]. Every
// result has a String method, and can be stored with encoding/json.
package resilience
