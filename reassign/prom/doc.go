// Package prom connects kmove to Prometheus. A [Source] reads a cluster's load
// from a Prometheus server, for a reassign.LoadMeter. [RunCollector] and
// [AutopilotCollector] export kmove's own metrics.
//
// Only programs that import this package compile Prometheus's client.
package prom
