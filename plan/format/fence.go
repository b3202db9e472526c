package format

import (
	"bufio"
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

	inString, escaped, inComment bool
	depth                        int
	// commas counts those of each list and object that is open.
	commas [maxDepth + 1]int32
	// run counts the bytes since the last quote, bracket or comma.
	run int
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

// filter copies from text to p. Text has two bytes or more unless the file ends.
func (f *fence) filter(p, text []byte) (read, written int) {
	for ; read < len(text) && written < len(p) && f.err == nil; read++ {
		c := text[read]
		switch {
		case f.inComment:
			if f.inComment = c != '\r' && c != '\n'; f.inComment {
				continue
			}
		case f.inString:
			if c == '"' && !f.escaped {
				f.inString, f.run = false, -1
			}
			f.escaped = c == '\\' && !f.escaped
		case c == '/' || c == noBreakSpace[0]:
			switch pair := string(text[read:min(read+2, len(text))]); {
			case len(pair) == 1 && read > 0:
				return read, written
			case pair == "//":
				f.inComment, c = true, ' '
			case pair == noBreakSpace:
				read, c = read+1, ' '
			}
		case c == '"':
			f.inString, f.run = true, -1
		case c == ',':
			f.run = -1
			if f.commas[f.depth]++; f.commas[f.depth] == maxPartitions {
				f.err = errLongList
			}
		case c == '{' || c == '[':
			if f.depth == maxDepth {
				f.err = tooLarge(maxDepth, "levels of nesting")
				return read, written
			}
			f.depth++
			f.commas[f.depth], f.run = 0, -1
		case c == '}' || c == ']':
			if f.depth, f.run = f.depth-1, -1; f.depth <= 0 {
				f.err = io.EOF
			}
		}
		p[written] = c
		written++
		if f.run++; f.run > maxToken {
			f.err = tooLarge(maxToken, "bytes in a string, or between two values")
		}
	}
	return read, written
}
