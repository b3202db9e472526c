package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// stream cuts the JSON documents of an input into values, each with its place.
// Long lists are read an item at a time, so that the text of a file is never in
// memory whole, and so that one wrong item does not hide the next.
type stream struct {
	*input
	fence   fence
	decoder jsontext.Decoder
	// gap is the length of the space and punctuation before the next token
	// that the position has passed already.
	gap int
}

// begin starts on the document that comes next in the input.
func (s *stream) begin() {
	s.fence, s.gap = fence{text: s.text}, 0
	// A key that comes twice is found when its value is decoded, where the
	// error can name the partition.
	s.decoder.Reset(&s.fence, jsontext.AllowDuplicateNames(true))
}

// next moves the position to the next token, and returns its kind. That is zero
// after a fatal error.
func (s *stream) next() jsontext.Kind {
	if s.stopped {
		return 0
	}
	kind := s.decoder.PeekKind()
	if kind == 0 {
		_, err := s.decoder.ReadValue()
		s.failSyntax(err)
		return 0
	}
	unread := s.decoder.UnreadBuffer()[s.gap:]
	gap := len(unread) - len(bytes.TrimLeft(unread, " \t\r\n,:"))
	s.at, s.gap = s.at.after(unread[:gap]), s.gap+gap
	return kind
}

// value reads the next value, whose text is valid until the stream moves. It is
// null after a fatal error.
func (s *stream) value() value {
	if s.next() != 0 {
		text, err := s.decoder.ReadValue()
		if err == nil {
			v := value{text, s.at}
			s.at, s.gap = s.at.after(text), 0
			return v
		}
		s.failSyntax(err)
	}
	return value{jsontext.Value("null"), s.at}
}

// entry reads a value of at most maxEntry bytes.
func (s *stream) entry() value {
	s.fence.entryEnd = s.fence.passed + maxEntry
	v := s.value()
	s.fence.entryEnd = 0
	return v
}

// each calls read until the list or object that comes next has ended. In an
// object, read takes a key and then its value.
func (s *stream) each(read func()) {
	bracket := func() {
		if _, err := s.decoder.ReadToken(); err != nil {
			s.failSyntax(err)
		}
		s.at, s.gap = s.at.after([]byte("[")), 0
	}
	if s.next() == 0 {
		return
	}
	for bracket(); s.next() != 0; read() {
		if kind := s.next(); kind == ']' || kind == '}' {
			bracket()
			return
		}
	}
}

// failSyntax records an error of the decoder, which has consumed nothing since
// the last token.
func (s *stream) failSyntax(err error) {
	unread := s.decoder.UnreadBuffer()
	offset := len(unread)
	var syntax *jsontext.SyntacticError
	switch {
	case s.fence.returned != nil && !errors.Is(s.fence.returned, io.EOF):
		err = s.fence.returned
	case errors.As(err, &syntax) && errors.Is(syntax.Err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		err = invalid("the file ends before its JSON document does; it is cut short")
	case syntax != nil:
		offset = min(max(int(syntax.ByteOffset-s.decoder.InputOffset()), s.gap), offset)
		if before := bytes.TrimSpace(unread[s.gap:offset]); bytes.HasSuffix(before, []byte(",")) && closes(unread[offset:]) {
			offset = bytes.LastIndexByte(unread[:offset], ',')
		}
		err = invalid("%s", explainSyntax(syntax.Err.Error(), unread[:offset], unread[offset:]))
	}
	s.fail(s.at.after(unread[s.gap:offset]), err)
}

// explainSyntax adds the remedy to the decoder's complaint about the usual
// slips, given the text before and from the place of the error.
func explainSyntax(complaint string, before, from []byte) string {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("+-._", r) }
	word := string(before[len(bytes.TrimRightFunc(before, inWord)):]) + string(from[:len(from)-len(bytes.TrimLeftFunc(from, inWord))])
	r, _ := utf8.DecodeRune(from)
	switch {
	case r == 0 || r == utf8.RuneError:
		return notText
	case r == '\n' || r == '\r':
		return complaint + `; the value is not complete on its line`
	case r == '\\':
		return complaint + `; write a backslash as \\`
	case strings.ContainsRune("“”„‘’'", r):
		return complaint + `; JSON takes only straight double quotes (")`
	case r == '#' || r == '/':
		return complaint + "; only // starts a comment"
	case r == ',' && closes(from[1:]):
		return "a trailing comma comes before a closing bracket; remove it"
	case word != "" && !jsontext.Value(word).IsValid() && !strings.Contains(complaint, "in string"):
		return fmt.Sprintf("%s is not a JSON value; put text in double quotes", excerpt(word))
	case strings.Contains(complaint, "','"):
		return complaint + "; a comma or a bracket is missing"
	}
	return complaint
}

// closes reports whether a closing bracket comes next in text.
func closes(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) > 0 && (text[0] == ']' || text[0] == '}')
}

// readSingle reads a file that holds one JSON object and nothing else.
func readSingle(r io.Reader, limit plan.Bytes) (*input, value) {
	s := &stream{input: openInput(r, limit)}
	// A document that was copied from a page may still have its Markdown marks.
	skipMarks := func() int {
		for s.peek() == '`' && bytes.HasPrefix(s.restOfLine(), []byte("```")) && !bytes.ContainsAny(s.restOfLine(), "{}") {
			s.skipLine()
		}
		return s.peek()
	}
	switch c := skipMarks(); {
	case c == eof:
		s.fail(position{}, invalid("the file is empty"))
	case c != '{' && !utf8.Valid(s.restOfLine()) || c == 0:
		s.fail(s.at, invalid(notText))
	case c != '{':
		s.fail(s.at, invalid("found %s where a JSON object should start; only // starts a comment", excerpt(s.restOfLine())))
	}
	s.begin()
	v := s.value()
	if skipMarks() != eof {
		s.fail(s.at, invalid("%s follows the end of the document; check the braces", excerpt(s.restOfLine())))
	}
	return s.input, v
}
