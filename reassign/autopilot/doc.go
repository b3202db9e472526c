// Package autopilot looks after a Kafka cluster: it heals it, relieves disks that
// are about to fill, repairs what breaks the rules or crowds a rack, balances it,
// and otherwise does nothing.
//
//	pilot, err := autopilot.New(reassign.Kafka(client), autopilot.Config{
//		Store:    autopilot.TopicStore("kmove-journal", options...),
//		Throttle: throttle.At(50 * throttle.MiBps),
//		Logger:   slog.Default(),
//	})
//	err = pilot.Run(ctx)
//
// [Decide] holds all of the judgement, and is a pure function. A [Pilot] is the
// loop around it, which observes the cluster, stores the [State] and runs the
// plans. Package rehearsal plays a month of it in memory, and docs/autopilot.md
// is the manual.
package autopilot
