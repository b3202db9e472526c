package format

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kmove/kmove/plan"
)

// The limits on input.
const (
	maxFile       = plan.GiB
	maxPartitions = 5_000_000
	maxBrokers    = 10_000
	maxDepth      = 64
	// maxWidth bounds the lists that are searched for each of their own
	// entries: a partition's replicas and a broker's log dirs.
	maxWidth = 1000
	// maxEntry bounds the text of one partition, and of one ZooKeeper node.
	maxEntry  = 4 << 20
	maxToken  = 1 << 20
	maxFaults = 20
)

const (
	eof = -1
	// noBreakSpace stands for a space in text that was copied from a page.
	noBreakSpace = "\u00a0"
	// notText is the complaint about bytes that cannot be part of any file.
	notText = "this is not text; save the file as UTF-8, or as UTF-16 with a byte order mark"
)

// input reads a file as lines of text, and keeps track of the place and of what
// has gone wrong. After a fatal error it reports the end of the file, so that
// every loop ends without a check of its own.
type input struct {
	name string
	// size is that of the file, or zero if unknown.
	size int64
	raw  limitReader
	text *bufio.Reader
	// at is the place of the next byte.
	at position

	faults  []error
	stopped bool
}

// openInput returns r as UTF-8 text, of which it refuses more than limit bytes.
func openInput(r io.Reader, limit plan.Bytes) *input {
	in := &input{at: position{line: 1, column: 1}}
	if named, ok := r.(interface{ Name() string }); ok {
		in.name = named.Name()
	}
	tooLong := fmt.Errorf("%w: this kind of file may hold at most %v", ErrTooLarge, limit)
	if file, ok := r.(interface{ Stat() (fs.FileInfo, error) }); ok {
		if info, err := file.Stat(); err == nil {
			in.size = info.Size()
		}
	}
	if in.size > int64(limit) {
		in.fail(position{}, tooLong)
	}
	in.raw = limitReader{r: r, limit: int64(limit), err: tooLong}
	in.text = bufio.NewReaderSize(transform.NewReader(&in.raw, unicode.BOMOverride(transform.Nop)), maxToken)
	return in
}

// limitReader fails at its limit, where io.LimitReader would report the end of the file.
type limitReader struct {
	r           io.Reader
	read, limit int64
	err         error
}

func (l *limitReader) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if l.read += int64(n); l.read > l.limit {
		return 0, l.err
	}
	return n, err
}

// position is a place in a file. The zero position is the file as a whole.
type position struct {
	line, column int
	// afterCR is set if a line feed here would complete a CRLF.
	afterCR bool
}

// after returns the position that follows text.
func (p position) after(text []byte) position {
	if bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') < 0 && len(text) > 0 {
		return position{line: p.line, column: p.column + utf8.RuneCount(text)}
	}
	for _, c := range text {
		switch {
		case c == '\r' || c == '\n' && !p.afterCR:
			p.line, p.column = p.line+1, 1
		case c != '\n' && utf8.RuneStart(c):
			p.column++
		}
		p.afterCR = c == '\r'
	}
	return p
}

// fault records an error, unless it is nil, after which reading can go on.
func (in *input) fault(at position, err error) {
	if err != nil && !in.stopped {
		in.faults = append(in.faults, &Error{File: in.name, Line: at.line, Column: at.column, Err: err})
		in.stopped = len(in.faults) == maxFaults
	}
}

// fail records a fatal error.
func (in *input) fail(at position, err error) {
	in.fault(at, err)
	in.stopped = true
}

// ahead returns unread bytes: at least n of them, unless the file ends first.
// They are valid until the input moves.
func (in *input) ahead(n int) []byte {
	if in.stopped {
		return nil
	}
	if _, err := in.text.Peek(n); err != nil && !errors.Is(err, io.EOF) {
		in.fail(in.at, err)
		return nil
	}
	text, _ := in.text.Peek(in.text.Buffered())
	return text
}

// consume moves past the next n bytes, which have been looked at.
func (in *input) consume(n int) {
	text, _ := in.text.Peek(n)
	in.at = in.at.after(text)
	_, _ = in.text.Discard(n)
}

// peek passes over space and comments, and returns the next byte or eof.
func (in *input) peek() int {
	for {
		text := in.ahead(2)
		switch blank := len(text) - len(bytes.TrimLeft(text, " \t\r\n")); {
		case len(text) == 0:
			return eof
		case blank > 0:
			in.consume(blank)
		case bytes.HasPrefix(text, []byte(noBreakSpace)):
			in.consume(len(noBreakSpace))
		case bytes.HasPrefix(text, []byte("//")):
			in.skipLine()
		default:
			return int(text[0])
		}
	}
}

// restOfLine returns up to maxToken bytes before the next line break, without
// consuming them. They are valid until the input moves.
func (in *input) restOfLine() []byte {
	for seen := 0; ; {
		text := in.ahead(seen + 1)
		if len(text) <= seen {
			return text
		}
		if i := bytes.IndexAny(text[seen:], "\r\n"); i >= 0 {
			return text[:seen+i]
		}
		if seen = len(text); seen == maxToken {
			return text
		}
	}
}

// skipLine moves to the next line break.
func (in *input) skipLine() {
	for n := maxToken; n == maxToken; in.consume(n) {
		n = len(in.restOfLine())
	}
}
