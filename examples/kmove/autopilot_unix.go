//go:build unix

package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/kmove/kmove/reassign/autopilot"
)

// pauseOnSignals has SIGUSR1 pause the pilot and SIGUSR2 continue it, until ctx ends.
func pauseOnSignals(ctx context.Context, pilot *autopilot.Pilot) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		defer signal.Stop(signals)
		for {
			select {
			case <-ctx.Done():
				return
			case s := <-signals:
				if s == syscall.SIGUSR1 {
					pilot.Pause()
				} else {
					pilot.Continue()
				}
			}
		}
	}()
}
