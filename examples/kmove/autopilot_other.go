//go:build !unix

package main

import (
	"context"

	"github.com/kmove/kmove/reassign/autopilot"
)

// pauseOnSignals does nothing, since this system has no signals to spare.
func pauseOnSignals(context.Context, *autopilot.Pilot) {}
