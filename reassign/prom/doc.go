// Package prom connects kmove to Prometheus. A [Source] reads a cluster's load
// from a Prometheus server, for a reassign.LoadMeter.
//
// Only programs that import this package compile Prometheus's client.
package prom
