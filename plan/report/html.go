package report

import (
	"bytes"
	"embed"
	"html/template"
	"io"
	"strconv"

	"github.com/kmove/kmove/plan"
)

//go:embed *.html
var pages embed.FS

// HTML writes a report on what p would do to c as one page, which has no
// scripts and loads nothing. It fails, writing nothing, unless p passes
// [plan.Plan.Check] on c.
func HTML(w io.Writer, c plan.Cluster, p plan.Plan) error {
	f, err := gather(c, p)
	if err != nil {
		return err
	}
	view, err := newFailover(c, f.after)
	if err != nil {
		return err
	}
	return render(w, "page.html", pageFacts{f, view})
}

// render writes one of the pages, or nothing if it fails.
func render[T pageFacts | timelinePage](w io.Writer, page string, data T) error {
	t, err := template.New(page).Funcs(template.FuncMap{
		"percent": func(share float64) string { return strconv.FormatFloat(100*min(share, 1), 'f', 1, 64) },
		"counted": counted,
		"name":    name,
		"visible": visible,
		"table":   newTable,
		"split":   splitDisks,
	}).ParseFS(pages, page, "head.html")
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := t.Execute(&out, data); err != nil {
		return err
	}
	_, err = out.WriteTo(w)
	return err
}

// pageFacts adds to the facts what only the page shows.
type pageFacts struct {
	facts
	Failover *failover
}

// table is the load of brokers or racks, with a column for each measure.
type table struct {
	Noun    string
	Columns []column
	Holders []holder
}

type column struct {
	measure
	Scale float64
}

func newTable(noun string, holders []holder, measures []measure) table {
	t := table{Noun: noun, Holders: holders}
	for _, m := range measures {
		if peak := m.Peak(holders); peak > 0 {
			t.Columns = append(t.Columns, column{m, peak})
		}
	}
	return t
}

// diskList is the disks to show, those to fold away, and how many are left out.
type diskList struct {
	Shown, Folded []disk
	More          int
}

func splitDisks(all []disk) diskList {
	shown, kept := min(len(all), 12), min(len(all), 500)
	return diskList{all[:shown], all[shown:kept], len(all) - kept}
}
