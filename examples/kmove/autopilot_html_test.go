package main

import (
	"regexp"
	"testing"
)

func TestRehearsalIsDrawn(t *testing.T) {
	sh := newShell(t, grown)
	sh.write("story.json", `{"kmove_story": 1, "events": [
		{"at": "12h", "stop": [1]}, {"at": "24h", "join": [{"id": 7, "rack": "<b>"}]}, {"at": "36h", "stop": [2, 5]}]}`)
	line := rehearsing + "--story story.json --for 48h --cool-down 1h --html "
	sh.ok(line + "out.html").says("wrote out.html")
	page := sh.read("out.html")
	for _, pattern := range []string{
		`<h1>A rehearsal of 2 days</h1>`,
		`Still so at the end: the whole of rack &#34;b&#34; is down`,
		`>7 <span class="dim">&lt;b&gt;</span>`,
		`<title>broker 7</title><path d="M1000 200H\d+V`,
		`left:25.0%;width:75.0%" title="broker 1 down from 12h until 2d"`,
		`<span>story</span>.*class="failure" style="left:25.0%;width:0.0%" title="12h, story: broker 1 stops"`,
		`<span>heal</span>.*class="work" style="left:26.0%;width:0.\d%" title="12h 30m, start \(heal\): broker 1 has been down`,
		`<span>alerts</span>.*class="warning" style="left:75.0%`,
	} {
		if !regexp.MustCompile(pattern).MatchString(page) {
			t.Errorf("the page lacks %s", pattern)
		}
	}
	sh.ok(line + "dry.html --dry-run")
	if !regexp.MustCompile(`plans proposed in a dry run<strong>[1-9]`).MatchString(sh.read("dry.html")) {
		t.Error("the page of a dry run does not count its proposals")
	}

	// A page that cannot be written does not cost the result.
	sh.call(exitFailure, line+"missing/out.html").says("missing/out.html").has(`{}`)
	sh.call(exitWrongCall, line+"-").says("name a file for --html")
}
