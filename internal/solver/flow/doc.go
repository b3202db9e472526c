// Package flow places replicas and leaders exactly, by their number. Every
// problem here asks each partition to choose some brokers, and is solved as one
// minimum-cost flow.
package flow
