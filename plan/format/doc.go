// Package format reads and writes snapshots, plans and rules, and reads the
// files that Kafka's own tools leave behind.
//
// [WriteCluster] and [WritePlan] write Kafka's reassignment JSON with more
// keys, so Kafka's tool can execute a plan of moves and roll back from a
// snapshot. [ReadCluster] and [ReadPlan] read them back. [Read] takes a file of
// any [Kind], and [Merge] makes one cluster of several. [ReadRules] and
// [WriteRules] handle rules files, and [ImportCruiseControl] makes rules of
// Cruise Control's files.
//
// UTF-8 or UTF-16 with a byte order mark, CRLF, numbers in quotes and //
// comments are read like a clean file. Whatever is ambiguous or cut short is an
// [Error] that gives the place. Reading streams, and refuses input of more than
// 1 GiB, 5,000,000 partitions, 10,000 brokers or 64 levels of nesting.
//
// docs/file-formats.md lists every key.
package format
