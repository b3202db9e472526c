package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheCommandGetsItsArgumentsUntouched(t *testing.T) {
	t.Chdir(t.TempDir())
	// touch makes one file of each argument, so a shell on the way would show.
	restart := command("touch", "a b; $HOME *")
	for _, wave := range [][]int32{{1, 4}, {2}} {
		if err := restart(t.Context(), wave); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"a b; $HOME *", "1", "4", "2"} {
		if err := os.Remove(name); err != nil {
			t.Error(err)
		}
	}
	if left, _ := filepath.Glob("*"); left != nil {
		t.Errorf("the command also got %q", left)
	}
	if command("false")(t.Context(), []int32{1}) == nil {
		t.Error("a command that failed gave no error")
	}
}
