package solver

// InRack counts the given brokers that are in a rack.
func (m *Model) InRack(brokers []int32, rack int32) int {
	n := 0
	for _, b := range brokers {
		if b >= 0 && m.Brokers[b].Rack == rack {
			n++
		}
	}
	return n
}

// Crowding counts the pairs of the given brokers that share a rack.
func (m *Model) Crowding(brokers []int32) int {
	pairs := 0
	for i, b := range brokers {
		pairs += m.InRack(brokers[:i], m.Brokers[b].Rack)
	}
	return pairs
}
