package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The remedies that depend on a cluster's state are run on real brokers, in
// internal/e2e. This makes sure that no message names a command or flag that is not there.
func TestEveryQuotedCommandExists(t *testing.T) {
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	found := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, quoted := range regexp.MustCompile(`'kmove ([a-z][^'"%]*)'`).FindAllStringSubmatch(string(text), -1) {
			if strings.HasSuffix(file, "_test.go") {
				break
			}
			found++
			var words []string
			for word := range strings.FieldsSeq(quoted[1]) {
				if word[0] == '-' {
					break
				}
				words = append(words, word)
			}
			usage := shell{T: t}.ok(strings.Join(words, " ") + " --help").says("Usage: kmove " + strings.Join(words, " "))
			usage.says(regexp.MustCompile(`--[a-z-]+`).FindAllString(quoted[1], -1)...)
		}
	}
	if found == 0 {
		t.Error("no message quotes a command")
	}
}

func TestRemedyNamesTheClusterAsAShellNeedsIt(t *testing.T) {
	live := source{BootstrapServer: "a:9092,b:9092", CommandConfig: "my client.properties"}
	same(t, `'kmove resume --journal=j --bootstrap-server=a:9092,b:9092 --command-config='my client.properties''`, live.command("resume", "--journal=j"))
	same(t, `'kmove cancel' with the cluster's --bootstrap-server`, source{Snapshot: []string{"c.json"}}.command("cancel"))
}
