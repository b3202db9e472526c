package solver

// Spending is a budget, or a charge against one.
type Spending struct{ Bytes, Moves, Leaders int64 }

// Minus returns what is left of s after o.
func (s Spending) Minus(o Spending) Spending {
	return Spending{s.Bytes - o.Bytes, s.Moves - o.Moves, s.Leaders - o.Leaders}
}

// Overdrawn reports whether any part is below zero.
func (s Spending) Overdrawn() bool { return s.Bytes < 0 || s.Moves < 0 || s.Leaders < 0 }
