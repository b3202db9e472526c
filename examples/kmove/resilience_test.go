package main

import (
	"strings"
	"testing"
)

const twoPerRack = `
	broker 1..6 rack=a,b,c dirs=/d1:200GiB,/d2:200GiB
	topic t min-isr=2
	topic u min-isr=2
	t-0..11 1,5,3 size=10GiB dirs=/d1,/d1,/d1
	u-0     4,2,6 size=60GiB dirs=/d1,/d1,/d1
`

func TestWhatIf(t *testing.T) {
	sh := newShell(t, twoPerRack)
	sh.ok("what-if --snapshot c.json --lose 4").says("broker 2: leads 1, was 0; bytes 60 GiB (15% of 400 GiB)").
		has(`{"safe": true, "offline": [], "overloaded": [], "elections": [{"topic": "u", "partition": 0, "from": 4, "to": 2}]}`)
	sh.ok("what-if --snapshot c.json --lose-rack a --lose-disk 2:/d1").
		has(`{"safe": false, "under_min_isr": [{"topic": "u", "partition": 0}]}`)
	// Six brokers, their twelve disks, and three racks.
	sh.ok("what-if --snapshot c.json --each").says("0 of 21 single failures", "and 11 more").has(`{"safe": true}`)

	sh.call(exitWrongCall, "what-if --snapshot c.json").says("--lose-rack")
	sh.call(exitWrongCall, "what-if --snapshot c.json --each --lose 1").says("cannot go with")
	sh.call(exitFailure, "what-if --snapshot c.json --lose 9").says("name one of 1, 2, 3")
	sh.call(exitFailure, "what-if --snapshot c.json --lose-rack x").says(`rack "x"; name one of a, b, c`)
	sh.call(exitFailure, "what-if --snapshot c.json --lose-disk 1:/x").says("name one of /d1, /d2")
}

func TestSizeWritesAPlanThatReachesItsAnswer(t *testing.T) {
	sh := newShell(t, twoPerRack)
	sh.ok("size --snapshot c.json").has(`{"brokers": 3, "by_rack": {"a": 1, "b": 1, "c": 1}, "add": [], "remove": [2, 4, 6]}`)
	sh.ok("size --snapshot c.json --growth 2 --target 40% --plan p.json --cluster big.json").has(`{"brokers": 9, "resource": "bytes", "remove": []}`)
	sh.ok("apply --snapshot big.json --throttle 1GiB p.json >after.json")
	sh.ok("size --snapshot after.json --growth 2 --target 40%").says("today's placement does it already").has(`{"brokers": 9, "add": []}`)

	sh.call(exitWrongCall, "size --snapshot c.json --growth 50%").says("such as 1.5")
	sh.call(exitWrongCall, "size --snapshot c.json --target 80").says("85%")
	sh.call(exitWrongCall, "size --snapshot c.json --plan -").says("name a file")
	newShell(t, "t-0 1,2 size=1GiB").call(exitFailure, "size --snapshot c.json").says("no broker's capacity is known", `"capacity" in the rules`)
}

func TestRestartWaves(t *testing.T) {
	sh := newShell(t, twoPerRack)
	sh.ok("restart-waves --snapshot c.json").has(`{"waves": [[1, 4], [2, 5], [3, 6]], "least_waves": 3, "safe": true}`)
	sh.ok("restart-waves --snapshot c.json --brokers 1,4 --apart 1,4").has(`{"waves": [[1], [4]]}`)
	sh.ok("restart-waves --snapshot c.json --max-brokers 1 --min-isr 2").says("6 waves")
	sh.call(exitFailure, "restart-waves --snapshot c.json --brokers 9").says("no such broker")
	sh = newShell(t, "t-0 1,2,3")
	sh.ok("restart-waves --snapshot c.json").says("2 waves", "min ISR of 2 to keep two").has(`{"left_with_one": 1}`)
	same(t, false, strings.Contains(sh.ok("restart-waves --snapshot c.json --min-isr 2").says("3 waves").stderr, "keep two"))
	newShell(t, "t-0 1").ok("restart-waves --snapshot c.json").says("waiting will not help").
		has(`{"safe": false, "unprotected": [{"topic": "t", "partition": 0}]}`)
}

func TestRestartCommandsAgreeOnAMoveInFlight(t *testing.T) {
	// Brokers 1 and 4 may be down together now, but not once 4 has replaced 2 and 3.
	sh := newShell(t, "t-0 1,4,2,3 adding=4 removing=2,3 isr=1,2,3")
	sh.call(exitFailure, "check-restart --snapshot c.json --brokers 1,4").says("only once their move has ended: t-0").
		has(`{"safe": false, "offline": [{"topic": "t", "partition": 0}], "moving": [{"topic": "t", "partition": 0}]}`)
	waves := sh.ok("restart-waves --snapshot c.json --brokers 1,4").stderr
	same(t, true, strings.HasPrefix(waves, "2 waves"))
}
