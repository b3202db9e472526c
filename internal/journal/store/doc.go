// Package store keeps a journal's entries in a [File] or a [Topic].
//
// A store knows nothing about what its entries mean. Both stored layouts are
// released, so every later version must read them.
package store

import "errors"

var errClosed = errors.New("the journal's writer is closed")
