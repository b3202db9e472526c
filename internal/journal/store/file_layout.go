package store

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
)

// A journal file is this line, and then for each entry a head line, the entry
// and a newline:
//
//	kmove journal 1
//	#0000000000 000000000005 9a71bb4c 6f1d03b2
//	hello
//
// The head holds the entry's index, length and checksum, and then a checksum of
// its own, so that a damaged length does not pass for a file that ends early.
const (
	fileMagic     = "kmove journal "
	layoutVersion = 1
	fileHeader    = fileMagic + "1\n"
	headLength    = len("#0000000000 000000000005 9a71bb4c 6f1d03b2\n")
)

// entryHead describes the entry that follows it.
type entryHead struct {
	index, length uint64
	sum           uint32
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func (h entryHead) line() []byte {
	line := fmt.Appendf(nil, "#%010d %012d %08x ", h.index, h.length, h.sum)
	return fmt.Appendf(line, "%08x\n", checksum(line))
}

// parseHead reads the head at the start of data, whatever ends its line.
func parseHead(data []byte) (entryHead, bool) {
	if len(data) < headLength || data[0] != '#' {
		return entryHead{}, false
	}
	// What is no number fails the comparison below.
	index, _ := strconv.ParseUint(string(data[1:11]), 10, 64)
	length, _ := strconv.ParseUint(string(data[12:24]), 10, 64)
	sum, _ := strconv.ParseUint(string(data[25:33]), 16, 32)
	h := entryHead{index, length, uint32(sum)}
	return h, bytes.HasPrefix(data, h.line()[:headLength-1])
}

// checkLayoutVersion refuses a version that this release cannot read.
func checkLayoutVersion(version string) error {
	switch n, err := strconv.Atoi(version); {
	case err == nil && n > layoutVersion:
		return fmt.Errorf("it has format %d and this release reads format %d; use a newer release", n, layoutVersion)
	case version != strconv.Itoa(layoutVersion):
		return fmt.Errorf("its format version reads %q, so an editor or a change of line ends has altered it; restore it from a copy", version)
	}
	return nil
}

// parseFile returns the entries in a file's contents, and how many bytes
// they and the header take, with the last newline even if that is missing.
// Whatever follows is a torn write.
func parseFile(data []byte) (entries [][]byte, whole int, err error) {
	if !bytes.HasPrefix(data, []byte(fileHeader)) {
		if len(data) <= len(fileHeader) && bytes.HasPrefix([]byte(fileHeader), bytes.TrimRight(data, "\x00")) {
			return nil, 0, nil
		}
		line, _, _ := bytes.Cut(data[:min(len(data), 2*len(fileHeader))], []byte("\n"))
		if version, ok := bytes.CutPrefix(line, []byte(fileMagic)); ok {
			return nil, 0, checkLayoutVersion(string(version))
		}
		return nil, 0, errors.New("it is not a journal; name a new file, or one that a run wrote")
	}
	for whole = len(fileHeader); whole < len(data); {
		rest := data[whole:]
		entry, ok := parseFrame(rest, len(entries))
		if !ok && isTornEntry(rest, len(entries)) {
			break
		} else if !ok {
			return nil, 0, fmt.Errorf("it is corrupt from entry %d on, at byte %d; restore it from a copy, or name a new file and clear the throttles that its run left", len(entries), whole)
		}
		entries, whole = append(entries, entry), whole+headLength+len(entry)+1
	}
	return entries, whole, nil
}

func parseFrame(data []byte, index int) ([]byte, bool) {
	h, ok := parseHead(data)
	if !ok || h.index != uint64(index) || h.length > uint64(len(data)-headLength) {
		return nil, false
	}
	end := headLength + int(h.length)
	entry := data[headLength:end:end]
	return entry, data[headLength-1] == '\n' && (end == len(data) || data[end] == '\n') && checksum(entry) == h.sum
}

// isTornEntry reports whether the end of a file, which is no valid entry, can
// be a write that never finished. An entry that was written whole and damaged
// later is not that: the run may have acted on it.
func isTornEntry(tail []byte, index int) bool {
	for rest := tail[1:]; ; rest = rest[1:] {
		at := bytes.IndexByte(rest, '#')
		if at < 0 {
			break
		}
		rest = rest[at:]
		if later, ok := parseHead(rest); ok && later.index >= uint64(index) {
			return false
		}
	}
	// After a power cut, sectors that were never written read as zeros.
	unwritten := tail[0] == 0 || tail[len(tail)-1] == 0 || bytes.Contains(tail, make([]byte, 512))
	h, ok := parseHead(tail)
	if !ok {
		return unwritten || bytes.Count(tail, []byte("\n")) < 2 || len(bytes.TrimSpace(tail)) == 0
	}
	body := uint64(len(tail) - headLength)
	return h.index == uint64(index) && (body < h.length || body <= h.length+1 && unwritten)
}
