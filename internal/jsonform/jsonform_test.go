package jsonform_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign/autopilot"
)

// lossy names the public values that do not round-trip, and says why.
var lossy = map[string]string{}

// sameStoredForm compares states, whose fields are private.
var sameStoredForm = cmp.Transformer("stored", func(s autopilot.State) string {
	text, err := json.Marshal(s)
	return fmt.Sprint(string(text), err)
})

// publicTypes is set by the file that listPublicTypes generates.
var publicTypes []reflect.Type

// Reflection cannot list the types of a package, so this test finds them in the
// source and runs itself again with the list compiled in.
func TestEveryPublicValueRoundTrips(t *testing.T) {
	if publicTypes == nil {
		out, err := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-vet=off", "-overlay", listPublicTypes(t), "-run", t.Name()).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	values := 0
	for _, typ := range publicTypes {
		if !isValue(typ) {
			continue
		}
		values++
		full := reflect.New(typ)
		fill(full.Elem(), new(int), 0)
		err := errors.Join(roundTrip(reflect.New(typ)), roundTrip(full))
		if reason, known := lossy[typ.String()]; known && err == nil {
			t.Errorf("%v round-trips, so take it off the list, which says: %s", typ, reason)
		} else if !known && err != nil {
			t.Errorf("%v: %v", typ, err)
		}
	}
	if values < 80 {
		t.Errorf("only %d values were found", values)
	}
}

// roundTrip fails unless the value that want points to comes back equal.
func roundTrip(want reflect.Value) error {
	got := reflect.New(want.Type().Elem())
	text, err := json.Marshal(want.Elem().Interface())
	if err == nil {
		err = json.Unmarshal(text, got.Interface())
	}
	if err != nil {
		return err
	}
	if diff := cmp.Diff(want.Interface(), got.Interface(), sameStoredForm, cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		return errors.New(diff)
	}
	return nil
}

// listPublicTypes returns a build overlay that sets publicTypes.
func listPublicTypes(t *testing.T) string {
	var imports, types strings.Builder
	const module = "github.com/kmove/kmove/"
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-find", module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for pkg := range strings.FieldsSeq(string(packages)) {
		dir, ok := strings.CutPrefix(pkg, module)
		if !ok || strings.HasPrefix(dir, "internal/") || strings.HasPrefix(dir, "examples/") {
			continue
		}
		before := types.Len()
		paths, _ := filepath.Glob(filepath.Join("../..", dir, "*.go"))
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			ast.Inspect(file, func(node ast.Node) bool {
				if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.IsExported() && !strings.HasSuffix(path, "_test.go") {
					name := file.Name.Name + "." + spec.Name.Name
					if spec.TypeParams != nil {
						name += "[" + strings.Repeat("int32,", spec.TypeParams.NumFields()) + "]"
					}
					fmt.Fprintf(&types, "reflect.TypeFor[%s](),\n", name)
				}
				_, isFunc := node.(*ast.FuncDecl)
				return !isFunc
			})
		}
		if types.Len() > before {
			fmt.Fprintf(&imports, "%q\n", pkg)
		}
	}
	source, overlay := filepath.Join(t.TempDir(), "types.go"), filepath.Join(t.TempDir(), "overlay.json")
	for path, text := range map[string]string{
		source:  fmt.Sprintf("package jsonform_test\nimport (\n\"reflect\"\n%s)\nfunc init() { publicTypes = []reflect.Type{\n%s} }\n", &imports, &types),
		overlay: fmt.Sprintf(`{"Replace":{"types_test.go":%q}}`, source),
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return overlay
}

var errorType = reflect.TypeFor[error]()

// isValue tells data from errors, and from what has behaviour: a function, an
// interface, a struct with a field of either, or a handle with private state.
// A struct with a field of type error counts as data, and so must carry it.
func isValue(typ reflect.Type) bool {
	behaves := func(typ reflect.Type) bool {
		for typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		return typ.Kind() == reflect.Func || typ.Kind() == reflect.Interface && typ != errorType
	}
	if behaves(typ) || reflect.PointerTo(typ).Implements(errorType) {
		return false
	}
	if typ.Kind() != reflect.Struct {
		return true
	}
	public := false
	for f := range typ.Fields() {
		if public = public || f.IsExported(); behaves(f.Type) {
			return false
		}
	}
	return public
}

// fill gives everything under v a value of its own that is not zero.
func fill(v reflect.Value, counter *int, depth int) {
	*counter = *counter%100 + 1
	if !v.CanSet() || depth > 10 {
		return
	}
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.Unix(int64(*counter), 5).UTC()
		return
	case *plan.Aim:
		*p = plan.ByCount | plan.ByCPU
		return
	case *plan.Risk:
		*p = plan.RiskDataLoss
		return
	case *autopilot.Job:
		*p = autopilot.Balance
		return
	case *autopilot.Hours:
		*p = autopilot.Hours{Days: []time.Weekday{time.Friday}, From: 22 * time.Hour, To: time.Minute, Zone: time.UTC}
		return
	case *error:
		*p = plan.ErrStale
		return
	}
	part := func(typ reflect.Type) reflect.Value {
		part := reflect.New(typ).Elem()
		fill(part, counter, depth+1)
		return part
	}
	switch kind := v.Kind(); {
	case v.CanInt(), v.CanUint():
		v.Set(reflect.ValueOf(*counter).Convert(v.Type()))
	case v.CanFloat():
		v.SetFloat(float64(*counter) / 7)
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(fmt.Sprint("my-name-", *counter))
	case kind == reflect.Pointer:
		v.Set(part(v.Type().Elem()).Addr())
	case kind == reflect.Slice:
		v.Set(reflect.Append(v, part(v.Type().Elem()), part(v.Type().Elem())))
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range 2 {
			v.SetMapIndex(part(v.Type().Key()), part(v.Type().Elem()))
		}
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, counter, depth+1)
		}
	}
}

func TestTheFormsOfPartitions(t *testing.T) {
	id := plan.PartitionID{Topic: "my-orders", Partition: 7}
	text, err := json.Marshal(struct {
		plan.PartitionID
		Replica plan.ReplicaID
		Target  plan.Assignment
	}{id, plan.ReplicaID{Partition: id, Broker: 1}, plan.Assignment{id: {Replicas: []int32{1}}}})
	const want = `{"Topic":"my-orders","Partition":7,"Replica":{"Partition":{"Topic":"my-orders","Partition":7},"Broker":1},` +
		`"Target":{"my-orders-7":{"Replicas":[1],"Dirs":null}}}`
	if err != nil || string(text) != want {
		t.Errorf("got %s, %v", text, err)
	}
	for _, name := range []string{"orders", "7", "orders-", "orders-07", "orders-4294967296"} {
		if err := json.Unmarshal([]byte(`{"`+name+`":{}}`), new(plan.Assignment)); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
