package kafkatest

import (
	"context"
	"os"
	"testing"

	"github.com/kmove/kmove/internal/launch"
)

// Tool returns the path of "prometheus" or "promtool". It skips the test under
// -short, and also if the program is missing, unless CI=true, when that is a failure.
func Tool(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out tests that run " + name)
	}
	path, err := launch.FindTool(name)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	Must(t, err)
	return path
}

// Prometheus runs a server until the test ends, and returns its URL. The
// arguments are those of [launch.StartPrometheus].
func Prometheus(t testing.TB, dir string, targets ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	server, err := launch.StartPrometheus(ctx, Tool(t, "prometheus"), dir, targets...)
	Must(t, err)
	t.Cleanup(server.Close)
	return server.URL
}
