package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/kmove/kmove/reassign/autopilot"
)

// lineFunc is a writer that is given each line that a command says.
type lineFunc func(string)

func (f lineFunc) Write(text []byte) (int, error) {
	f(string(text))
	return len(text), nil
}

// dryRun returns a command line for an autopilot on a fake cluster.
func dryRun(sh shell) string {
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	sh.must(err)
	sh.Cleanup(fake.Close)
	return "autopilot --dry-run --bootstrap-server " + fake.ListenAddrs()[0]
}

func (sh shell) fetch(method, url string) (code int, body string) {
	sh.Helper()
	request, err := http.NewRequestWithContext(sh.Context(), method, url, nil)
	sh.must(err)
	answer, err := http.DefaultClient.Do(request)
	sh.must(err)
	defer func() { _ = answer.Body.Close() }()
	text, err := io.ReadAll(answer.Body)
	sh.must(err)
	return answer.StatusCode, string(text)
}

// untilFirstPass runs a command until its first decision, and then calls check with
// the URL at which it said that it serves, if any.
func (sh shell) untilFirstPass(line string, check func(url string)) (url string) {
	ctx, stop := context.WithCancel(sh.Context())
	defer stop()
	same(sh.T, 0, run(ctx, strings.Fields(line), nil, io.Discard, lineFunc(func(said string) {
		if strings.HasPrefix(said, "serving") {
			url = regexp.MustCompile(`http://\S+`).FindString(said)
		} else if ctx.Err() == nil {
			check(url)
			stop()
		}
	})))
	return url
}

func TestListenServesThreePagesAndChangesNothing(t *testing.T) {
	sh := newShell(t, grown)
	line := dryRun(sh)
	url := sh.untilFirstPass(line+" --listen 127.0.0.1:0", func(url string) {
		for path, want := range map[string]string{"/metrics": "\nkmove_autopilot_dry_run 1\n", "/healthz": "ok: ", "/status": `"dry_run":true`} {
			if code, body := sh.fetch(http.MethodGet, url+path); code != http.StatusOK || !strings.Contains(body, want) {
				t.Errorf("%s answers %d without %q:\n%s", path, code, want, body)
			}
			for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
				code, _ := sh.fetch(method, url+path)
				same(t, http.StatusMethodNotAllowed, code)
			}
		}
		code, _ := sh.fetch(http.MethodGet, url+"/debug/pprof/")
		same(t, http.StatusNotFound, code)
	})

	// The port is free again, and one that is taken is refused before the first pass.
	addr := strings.TrimPrefix(url, "http://")
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", addr)
	sh.must(err)
	defer func() { _ = taken.Close() }()
	sh.call(exitFailure, line+" --listen "+addr).says("--listen", addr)
	sh.call(exitWrongCall, line+" --listen 9464").says("--listen", "is no address")
	sh.call(exitWrongCall, line+` --listen ""`).says("--listen", "is no address")
	sh.call(exitWrongCall, line+" --html out.html").says("are for a rehearsal")
	sh.ok(rehearsing + "--for 1m --listen " + addr).says("leaves --listen unused")
	same(t, "", sh.untilFirstPass(line, func(string) {}))
}

func TestHealthGoesByThePasses(t *testing.T) {
	now := time.Now()
	for want, s := range map[string]autopilot.Status{
		"OK ok: standby":                     {Phase: autopilot.Standby, LastGoodPass: now},
		"OK ok: paused":                      {Phase: autopilot.Paused, LastGoodPass: now.Add(-70 * time.Minute)},
		"OK ok: waiting":                     {Phase: autopilot.Waiting, LastGoodPass: now, Alerts: []autopilot.Alert{{Kind: autopilot.AlertTooMuchDown}}},
		"Service Unavailable starting":       {Phase: autopilot.Starting},
		"Service Unavailable stuck":          {Phase: autopilot.Working, LastGoodPass: now.Add(-80 * time.Minute)},
		"Service Unavailable unreachable: ?": {Phase: autopilot.Unreachable, LastGoodPass: now, Decision: autopilot.Decision{Reason: "\x1b"}},
	} {
		handler := statusHandler(func() autopilot.Status { return s }, time.Hour)
		health, status := httptest.NewRecorder(), httptest.NewRecorder()
		handler.ServeHTTP(health, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/healthz", nil))
		if got := http.StatusText(health.Code) + " " + health.Body.String(); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		handler.ServeHTTP(status, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/status", nil))
		if status.Code != http.StatusOK || strings.Contains(status.Body.String(), "null") {
			t.Errorf("while %s, /status answers %d: %s", s.Phase, status.Code, status.Body)
		}
	}
}
