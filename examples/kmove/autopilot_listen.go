package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/prom"
)

// address is a host and a port to listen on.
type address string

func (a *address) UnmarshalText(text []byte) error {
	if _, port, err := net.SplitHostPort(string(text)); err != nil || port == "" {
		return fmt.Errorf("%q is no address; give one such as 127.0.0.1:9464", text)
	}
	*a = address(text)
	return nil
}

// serve answers requests at the address until the command ends. A listener that fails
// later is logged, and is no reason to stop looking after the cluster.
func (a address) serve(ctx context.Context, con *console, handler http.Handler) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", string(a))
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}
	con.closers = append(con.closers, func() { _ = server.Close(); _ = listener.Close() }) // no answer is worth waiting for
	con.say("serving /metrics, /healthz and /status on http://%v", listener.Addr())
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Printf("--listen: %v", err) // where the server logs its other errors
		}
	}()
	return nil
}

// statusHandler serves what an autopilot reports. It is given no means to change anything.
func statusHandler(status func() autopilot.Status, interval time.Duration) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prom.AutopilotCollector(status), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		code, text := health(status(), interval, time.Now())
		http.Error(w, text, code) // plain text that no browser takes for a page
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(withEmptyLists(status())) // it fails only if the client has gone
	})
	return mux
}

// slowPass is how long a pass may take before the autopilot counts as stuck. It is
// more than the ten minutes after which one gives up on reading the cluster.
const slowPass = 15 * time.Minute

// health says whether the autopilot is making its passes. What they find does not count.
func health(s autopilot.Status, interval time.Duration, now time.Time) (code int, text string) {
	switch since := now.Sub(s.LastGoodPass); {
	case s.Phase == autopilot.Starting:
		return http.StatusServiceUnavailable, "starting: no pass has ended yet"
	case s.Phase == autopilot.Unreachable:
		return http.StatusServiceUnavailable, "unreachable: " + printable(s.Decision.Reason)
	case since > interval+slowPass:
		return http.StatusServiceUnavailable, fmt.Sprintf("stuck: the last good pass was %v ago", since.Round(time.Second))
	}
	return http.StatusOK, "ok: " + string(s.Phase)
}

// withEmptyLists returns s in a form whose JSON has no null.
func withEmptyLists(s autopilot.Status) autopilot.Status {
	s.Alerts = append([]autopilot.Alert{}, s.Alerts...)
	s.Imbalance = append([]autopilot.Imbalance{}, s.Imbalance...)
	s.History = append([]autopilot.Decision{}, s.History...)
	if s.Stalls == nil {
		s.Stalls = map[reassign.Stall]int{}
	}
	return s
}
