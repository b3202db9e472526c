package solver

import "slices"

// Only returns the model of the chosen topics alone, and the number in m of each
// of its partitions. Their replicas take up a broker's room as before. Those of
// the other topics only break ties, through [Broker.Elsewhere], where counted
// says how many each broker has.
func (m *Model) Only(topics []bool, counted func(p int32) []int32) (Model, []int32) {
	only := Model{Brokers: slices.Clone(m.Brokers), Racks: m.Racks, Home: NewLayout(0, 0), Policies: m.Policies}
	var partitions []int32
	topic := int32(-1)
	for i, t := range m.Topic {
		p := int32(i)
		if !topics[t] {
			for _, b := range m.Home.Of(p) {
				if broker := &only.Brokers[b]; broker.Room != NoLimit {
					broker.Room -= m.Size[p]
				}
			}
			for _, b := range counted(p) {
				only.Brokers[b].Elsewhere += 1 / m.Brokers[b].Heft()
			}
			continue
		}
		if p == 0 || t != m.Topic[p-1] {
			if topic++; m.PolicyOf != nil {
				only.PolicyOf = append(only.PolicyOf, m.PolicyOf[t])
			}
		}
		only.Home.At = append(only.Home.At, m.Home.Of(p)...)
		only.Home.End()
		only.Topic, partitions = append(only.Topic, topic), append(partitions, p)
	}
	only.Size, only.Traffic, only.Fixed = Pick(m.Size, partitions), Pick(m.Traffic, partitions), Pick(m.Fixed, partitions)
	return only, partitions
}

// Pick returns the elements of a list at the given places. It is nil if the list is.
func Pick[E int32 | int64 | float64 | bool](list []E, places []int32) []E {
	if list == nil {
		return nil
	}
	picked := make([]E, len(places))
	for i, at := range places {
		picked[i] = list[at]
	}
	return picked
}
