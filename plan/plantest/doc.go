// Package plantest helps to test plans offline: it builds a cluster from a few
// lines of text, checks a plan's invariants, and diffs values.
//
// # The text
//
// Each line is one statement, and # starts a comment. Wherever numbers are
// listed, 1..3 stands for 1,2,3. Sizes and rates are plain bytes, or carry a
// unit from KB to TB or from KiB to TiB.
//
//	cluster prod-1
//	broker 1..6 rack=a,b,c dirs=/d1:1TiB,/d2  # racks are dealt out in turn
//	broker 7 rack=a offline cordoned weight=2
//	broker 8 in=125MB out=125MB cpu=8 retired demoted
//	dir 1,2 /d3 total=2TiB other=5GiB volume=v offline cordoned
//	topic t id=x min-isr=2 internal unclean tiered cleanup=compact,delete
//	topic u retention=24h retention-size=1GiB config=segment.ms:60000
//	t-0 1,2,3 size=10GiB traffic=5MB isr=1,2 leader=2 dirs=/d1,any,/d2 future=1:/d2
//	t-1 4,2,3,1 adding=4 removing=1           # on its way from 2,3,1 to 4,2,3
//	t-2 7 leader=none isr=
//	u-0..1999 1,2,3                           # 2,000 partitions, all alike
//	v-0..59 1..6 rf=3                         # 1,2,3 then 2,3,4 and so on round
//	w-0 1,2 egress=9MB cpu=0.1 follower-cpu=0.02 offline=2 observers=2
//	w-1 4,1 adding=4 removing=1 copied=4:3GiB
//	hidden secret-0 1,2
//	stray old-0 3 dir=/d1 size=1GiB
//	rule billing-*,pay pool=4..6 exclusive leaders=a  # ids, or else racks
//	rule ledger site=a,b:2 site=c:1 rf=3 pin ignore-constraints
//	ceiling 0.8
//
// Without a broker line, the brokers are those that the replicas name. With
// one, a broker that is left out counts as lost.
package plantest
