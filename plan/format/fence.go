package format

import (
	"bufio"
	"bytes"
	"io"
)

// fence stands between a file and the JSON decoder, and lets one document
// through. It drops comments, turns no-break spaces into spaces, enforces the
// limits, and ends with the document, since lines of text may follow. Lines and
// columns come out as they went in. Syntax is left to the decoder.
type fence struct {
	text *bufio.Reader
	// err is returned once the bytes before it have been read.
	err error
	// returned is the last error that Read gave, which the decoder wraps.
	returned error

	inString, inComment bool
	depth               int
	// commas counts those of each list and object that is open.
	commas [maxDepth + 1]int32
	// escaped is the offset of the byte after the last backslash, and mark that of
	// the last quote, bracket or comma.
	escaped, mark int
	// passed counts the bytes let through. If entryEnd is set, it may go no further.
	passed, entryEnd int
}

func (f *fence) Read(p []byte) (n int, err error) {
	n, f.returned = f.read(p)
	return n, f.returned
}

func (f *fence) read(p []byte) (int, error) {
	if f.entryEnd > 0 && f.passed > f.entryEnd {
		return 0, tooLarge(maxEntry, "bytes for the replicas of one partition or ZooKeeper node")
	}
	for f.err == nil {
		text, err := f.text.Peek(max(2, f.text.Buffered()))
		if len(text) == 0 {
			return 0, err
		}
		read, written := f.filter(p, text)
		_, _ = f.text.Discard(read)
		if f.passed += written; written > 0 {
			return written, nil
		}
	}
	return 0, f.err
}

// significant marks the bytes that the fence has to look at. It copies the runs between them.
var significant = func() (table [256]bool) {
	for _, c := range []byte(`"\,[]{}/` + noBreakSpace[:1]) {
		table[c] = true
	}
	return table
}()

// filter copies from text to p. Text has two bytes or more unless the file ends.
// It returns early where the output starts to differ from the input.
func (f *fence) filter(p, text []byte) (read, written int) {
	if f.inComment {
		end := bytes.IndexAny(text, "\r\n")
		if end < 0 {
			return len(text), 0
		}
		f.inComment = false
		return end, 0
	}
	if comment := bytes.HasPrefix(text, []byte("//")); !f.inString && (comment || bytes.HasPrefix(text, []byte(noBreakSpace))) {
		f.inComment = comment
		return 2, copy(p, " ")
	}
	n := f.scan(text[:min(len(text), len(p))])
	return n, copy(p, text[:n])
}

// scan follows the strings and brackets in text, and returns how many of its
// bytes can pass as they are.
func (f *fence) scan(text []byte) int {
	for i, c := range text {
		if !significant[c] {
			continue
		}
		offset := f.passed + i
		switch {
		case f.inString && offset == f.escaped:
			continue
		case f.inString && c == '\\':
			f.escaped = offset + 1
			continue
		case c == '"':
			f.inString = !f.inString
		case f.inString:
			continue
		case c == ',':
			if f.commas[f.depth]++; f.commas[f.depth] == maxPartitions {
				f.err = errLongList
			}
		case (c == '{' || c == '[') && f.depth == maxDepth:
			f.err = tooLarge(maxDepth, "levels of nesting")
		case c == '{' || c == '[':
			f.depth++
			f.commas[f.depth] = 0
		case c == '}' || c == ']':
			if f.depth--; f.depth <= 0 {
				f.err = io.EOF
			}
		case i > 0:
			return i // a comment or a no-break space may start here
		}
		if offset-f.mark > maxToken+1 {
			f.err = errLongRun
		}
		if f.mark = offset; f.err != nil {
			return i + 1
		}
	}
	if f.passed+len(text)-f.mark > maxToken+1 {
		f.err = errLongRun
	}
	return len(text)
}

var errLongRun = tooLarge(maxToken, "bytes in a string, or between two values")
