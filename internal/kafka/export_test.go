package kafka

import "time"

// SetWholeBound shortens the wait for the list of all that a broker holds.
func (d *Driver) SetWholeBound(bound time.Duration) { d.wholeBound = bound }
