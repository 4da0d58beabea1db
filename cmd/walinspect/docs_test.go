package main

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/walchan/walchan/channel/backup"
	"github.com/walchan/walchan/cmd/walinspect/internal/record"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestManualHasEveryVerbAndFlag(t *testing.T) {
	manual := readText(t, "../../docs/walinspect.md")
	for _, verb := range rootCommand().Commands() {
		if !strings.Contains(manual, "`"+verb.Name()+"`") || verb.Example == "" {
			t.Errorf("%s lacks its entry in the manual, or an example in its help", verb.Name())
		}
		verb.Flags().VisitAll(func(f *pflag.Flag) {
			if !strings.Contains(manual, "--"+f.Name) && verb.Name() != "serve" { // which has a page of its own
				t.Errorf("the manual lacks %s --%s", verb.Name(), f.Name)
			}
		})
	}
}

func TestManualHasEveryJSONField(t *testing.T) {
	manual := readText(t, "../../docs/walinspect.md")
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice:
			visit(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if name = strings.TrimSuffix(name, "_base64"); name != "" && !strings.Contains(manual, "`"+name+"`") {
					t.Errorf("the manual lacks the field %s of %s", name, typ)
				}
				if name != "" || field.Anonymous {
					visit(field.Type)
				}
			}
		}
	}
	for _, result := range []any{status{}, segment{}, start{}, frame{}, record.Event{}, entry{}, outcome{}, repaired{}, stored{}, backup.Summary{}} {
		visit(reflect.TypeOf(result))
	}
}

func TestEachCommandOfARecipeIsInItsScript(t *testing.T) {
	blocks, commands := regexp.MustCompile("(?s)```sh\n.*?```"), regexp.MustCompile(`walinspect [^|>#'\n]+`)
	recipes := strings.Split(readText(t, "../../docs/operations.md"), "\n## ")[1:]
	scripts, err := os.ReadDir("testdata/recipe")
	if err != nil || len(scripts) != len(recipes) {
		t.Fatalf("%d recipes and %d scripts: %v", len(recipes), len(scripts), err)
	}
	for _, recipe := range recipes {
		title, _, _ := strings.Cut(recipe, "\n")
		script := readText(t, "testdata/recipe/"+strings.ReplaceAll(strings.ToLower(title), " ", "-")+".txtar")
		shown := commands.FindAllString(strings.Join(blocks.FindAllString(recipe, -1), ""), -1)
		if len(shown) == 0 {
			t.Errorf("%s: no command", title)
		}
		for _, command := range shown {
			if !strings.Contains(script, " "+strings.TrimSpace(command)+"\n") {
				t.Errorf("%s: the script never runs %q", title, command)
			}
		}
	}
}
