package prom

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/kmove/kmove/internal/load"
	"github.com/kmove/kmove/plan"
)

// Options configure a [Source]. Only Address is required.
type Options struct {
	// Address is the server's URL. A user and password in it are sent as basic authentication.
	Address string
	// RoundTripper sends the requests, for other authentication or for TLS. Nil is the client's default.
	RoundTripper http.RoundTripper
	// Labels pick one Kafka cluster's series, where the server scrapes several.
	Labels map[string]string
	// Window is the time that rates are averaged over. Zero is five minutes, or
	// less if the server has not been scraping for that long.
	Window time.Duration
	// History and Percentile give the figures of the busy hours, as they do in
	// reassign.Sampler. Window is then not used.
	History    time.Duration
	Percentile float64
	// Queries replace the default ones.
	Queries Queries
	// BrokerLabel names a label whose value ends in the broker's id, such as "pod".
	// Without it, a target is recognized by the partitions that it says it leads.
	BrokerLabel string
	// Timeout bounds each query. Zero is a minute.
	Timeout time.Duration
}

// Source is a reassign.LoadSource that asks Prometheus. It gives each topic's
// bytes in and out, each broker's CPU, and the size of any volume that Kafka does
// not report. Put it after a reassign.Sampler, whose figures then share each
// topic's total among its partitions.
//
// A figure is left unknown if it is missing, stale or not a number, if its
// counter was reset, or if a broker that should be part of it is not.
// A Source is safe for concurrent use.
type Source struct {
	opts    Options
	api     v1.API
	server  string // the address without its password
	labels  string // the label matchers, as PromQL
	history load.History
}

// NewSource checks the options and returns a source. It sends no request.
func NewSource(opts Options) (*Source, error) {
	address, err := url.Parse(opts.Address)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, fmt.Errorf("%w: the address of Prometheus must be a URL such as http://localhost:9090", plan.ErrInvalid)
	}
	if opts.Window != 0 && opts.Window < time.Second || opts.Timeout < 0 {
		return nil, fmt.Errorf("%w: Window must be zero or at least a second, and Timeout must not be negative", plan.ErrInvalid)
	}
	s := &Source{opts: opts, server: address.Redacted()}
	if s.labels, err = matchers(opts.Labels); err != nil {
		return nil, err
	}
	if s.opts.Queries, err = opts.Queries.withDefaults(opts.BrokerLabel); err != nil {
		return nil, err
	}
	if opts.History != 0 {
		if s.history, err = load.NewHistory(opts.History, opts.Percentile); err != nil {
			return nil, err
		}
	}
	client, err := api.NewClient(api.Config{Address: opts.Address, RoundTripper: opts.RoundTripper})
	if err != nil {
		return nil, err
	}
	s.api, s.opts.Timeout = v1.NewAPI(client), cmp.Or(opts.Timeout, time.Minute)
	return s, nil
}

// ReadLoad implements reassign.LoadSource. Its reading is named "prometheus".
func (s *Source) ReadLoad(ctx context.Context, c plan.Cluster) ([]plan.Reading, error) {
	q := &querier{Source: s, now: time.Now().Truncate(time.Second), warnings: map[string]bool{}}
	targets, err := q.targets(ctx, c)
	if err != nil {
		return nil, err
	}
	var r plan.Reading
	for _, period := range s.periods(q.now) {
		if r, err = q.rates(ctx, c, targets, period); err != nil {
			return nil, err
		}
		if len(r.Topics) > 0 {
			break
		}
	}
	if r.Volumes, err = q.volumes(ctx, c, targets); err != nil {
		return nil, err
	}
	r.Notes = append(slices.Sorted(maps.Keys(q.warnings)), r.Notes...)
	return []plan.Reading{r}, nil
}

// periods lists the periods to try, until one gives a figure. The present is a
// history of one step.
func (s *Source) periods(now time.Time) []load.History {
	if h := s.history; h.Steps > 0 {
		h.End = now
		return []load.History{h}
	}
	windows := []time.Duration{5 * time.Minute, time.Minute, 15 * time.Second}
	if s.opts.Window > 0 {
		windows = []time.Duration{s.opts.Window.Truncate(time.Millisecond)}
	}
	var periods []load.History
	for _, w := range windows {
		periods = append(periods, load.History{End: now, Step: w, Steps: 1, Percentile: 100})
	}
	return periods
}
