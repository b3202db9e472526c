package store

import "github.com/kmove/kmove/internal/journal"

// Abandon stops a topic journal's writer as the death of its process would.
func Abandon(w journal.Writer) { w.(*topicWriter).stop(errClosed) }
