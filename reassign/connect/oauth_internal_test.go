package connect

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"
)

func TestValidTokenOutlastsAnOutageOfItsServer(t *testing.T) {
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer down.Close()
	server, err := settings{}.tokenServer(settings{"clientId": "a", "clientSecret": "b"}, &url.URL{Scheme: "http", Host: down.Listener.Addr().String()})
	if err != nil {
		t.Fatal(err)
	}
	for left, want := range map[time.Duration]string{time.Hour: "old", -time.Second: ""} {
		server.latest, server.renewAt, server.expires = "old", time.Time{}, time.Now().Add(left)
		if got, err := server.token(t.Context()); got != want || (err != nil) != (want == "") {
			t.Errorf("with %v left: %q, %v; want %q", left, got, err, want)
		}
	}
}
