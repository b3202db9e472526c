// Package manualtest reads the manual's code blocks, so that tests can run them as they are printed.
package manualtest

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// Read returns the text of a file, with Unix line ends.
func Read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// Section returns what stands under a second-level heading of a page.
func Section(t *testing.T, page, heading string) string {
	t.Helper()
	_, rest, found := strings.Cut(page, "\n## "+heading+"\n")
	if !found {
		t.Fatalf("the page has no heading %q", heading)
	}
	section, _, _ := strings.Cut(rest, "\n## ")
	return section
}

// Blocks returns the code blocks of a language in text. It fails if there is none.
func Blocks(t *testing.T, text, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	if blocks == nil {
		t.Fatalf("there is no %s block in:\n%s", language, text)
	}
	return blocks
}

// Commands returns the lines of the shell blocks in text that call a program,
// without its name and without their comments.
func Commands(t *testing.T, text, program string) (lines []string) {
	t.Helper()
	for line := range strings.Lines(strings.Join(Blocks(t, text, "sh"), "")) {
		if args, calls := strings.CutPrefix(line, program+" "); calls {
			args, _, _ = strings.Cut(args, " #")
			lines = append(lines, strings.TrimSpace(args))
		}
	}
	if lines == nil {
		t.Fatalf("nothing calls %s in:\n%s", program, text)
	}
	return lines
}
