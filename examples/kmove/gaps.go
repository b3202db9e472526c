package main

import "github.com/kmove/kmove/plan"

// sayGaps tells what a snapshot could not read, and what takes up space without being a replica.
func (con *console) sayGaps(c plan.Cluster) {
	count, size := map[int32]int{}, map[int32]plan.Bytes{}
	for _, s := range c.Strays {
		count[s.Broker]++
		size[s.Broker] += s.Size.Value
	}
	for _, b := range c.Brokers {
		if b.LogDirsError != "" {
			con.say("warning: the log dirs of broker %d were not fully read, so sizes or free space may be missing: %s", b.ID, b.LogDirsError)
		}
		if count[b.ID] > 0 {
			con.say("warning: broker %d holds %v in partition directories that belong to no replica; a snapshot lists these %d as strays", b.ID, size[b.ID], count[b.ID])
		}
	}
}
