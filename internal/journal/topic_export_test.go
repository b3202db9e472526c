package journal

// Abandon stops a topic journal's writer as the death of its process would.
func Abandon(w Writer) { w.(*topicWriter).stop(errClosed) }
