package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/record"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

type viewsFlags struct {
	prefix     []byte
	after, max uint64
}

func viewsCommand() *cobra.Command {
	var f viewsFlags
	cmd := newVerb(&cobra.Command{
		Use:   "views DIR [list|get|scan|changes] [VIEW] [KEY]",
		Short: "List the views, and read a table's keys and changes",
		Long: `List the views, or read a table:

  list            each view's kind and version (the default)
  get VIEW KEY    one value
  scan VIEW       keys and values, in order
  changes VIEW    the sets and deletes that its changelog still holds

In KEY and --prefix, \xff stands for a byte and \\ for a backslash, as in a Go string.`,
		Example: `  walinspect views queue
  walinspect views queue get counts /index.html
  walinspect views queue scan counts --prefix /api/ --json
  walinspect views queue changes counts --after 1000`,
	}, func(c *call) error { return views(c, f) })
	cmd.Flags().Func("prefix", "scan only the keys that start with `TEXT`", func(text string) (err error) {
		f.prefix, err = parseKey(text)
		return err
	})
	addNumber(cmd, &f.after, "after", "list the changes after version `N` (default: all that are kept)")
	addMax(cmd, &f.max, "keys or changes")
	addKeyFile(cmd)
	return cmd
}

func views(c *call, f viewsFlags) error {
	action := append(c.args, "list")[0]
	if c.given("prefix") && action != "scan" || c.given("after") && action != "changes" {
		return usagef("--prefix goes with scan, and --after with changes")
	}
	switch {
	case action == "list" && len(c.args) <= 1:
		s, err := c.status()
		if err == nil {
			printList(c, s.Views, printViews)
		}
		return err
	case action == "get" && len(c.args) == 3:
		return readTable(c, f, getValue)
	case action == "scan" && len(c.args) == 2:
		return readTable(c, f, scanTable)
	case action == "changes" && len(c.args) == 2:
		return readTable(c, f, listChanges)
	}
	return usagef(`after DIR, give "list", "get VIEW KEY", "scan VIEW" or "changes VIEW"`)
}

func printViews(out *show.Output, list []channel.ViewStats) {
	t := out.Table("VIEW", "KIND", "VERSION", "STATE")
	for _, v := range list {
		state := ""
		if v.Damaged {
			state = "damaged"
		} else if v.Attached {
			state = "attached"
		}
		t.Row(v.Name, v.Kind, v.Version, state)
	}
	t.End()
}

func readTable(c *call, f viewsFlags, read func(*call, *changelog.Table, viewsFlags) error) error {
	return c.read(func(ch *channel.Channel) error {
		table, err := changelog.OpenTable(ch, c.args[1])
		if err != nil {
			return err
		}
		return read(c, table, f)
	})
}

// entry is a key of a table, or a change to one.
type entry struct {
	Version     uint64  `json:"version,omitempty"`
	Key         *string `json:"key,omitempty"`
	KeyBase64   []byte  `json:"key_base64,omitempty"`
	Value       *string `json:"value,omitempty"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
	Deleted     bool    `json:"deleted,omitempty"`
}

func newEntry(change changelog.Change) entry {
	e := entry{Version: change.Version, Deleted: change.Deleted}
	if e.Key, e.KeyBase64 = record.Split(change.Key); !change.Deleted {
		e.Value, e.ValueBase64 = record.Split(change.Value)
	}
	return e
}

func getValue(c *call, table *changelog.Table, _ viewsFlags) error {
	key, err := parseKey(c.args[2])
	if err != nil {
		return usagef("KEY: %w", err)
	}
	value, ok := table.Get(key)
	if !ok {
		return advisedError{fmt.Errorf("view %q has no key %q", c.args[1], key), "`walinspect views DIR scan VIEW` lists its keys"}
	}
	c.print(newEntry(changelog.Change{Key: key, Value: value}), func() { c.out.Raw(value) })
	return nil
}

func scanTable(c *call, table *changelog.Table, f viewsFlags) (err error) {
	rows := c.newRows("KEY", "VALUE")
	defer rows.end()
	for key, value := range table.Prefix(f.prefix) {
		if f.max == 0 || err != nil {
			break
		}
		f.max--
		err = rows.add(newEntry(changelog.Change{Key: key, Value: value}), string(key), string(value))
	}
	return err
}

func listChanges(c *call, table *changelog.Table, f viewsFlags) error {
	rows := c.newRows("VERSION", "CHANGE", "KEY", "VALUE")
	defer rows.end()
	err := eachChange(c, table, f, rows)
	if trimmed, ok := errors.AsType[*channel.RangeError](err); ok && trimmed.Asked == 0 && !c.given("after") {
		f.after = trimmed.Oldest
		err = eachChange(c, table, f, rows)
	}
	if gap, ok := errors.AsType[*channel.GapError](err); ok {
		return fmt.Errorf("%w: changes %d to %d are lost; --after %[3]d lists the rest", errDamage, gap.From+1, gap.To)
	}
	return err
}

func eachChange(c *call, table *changelog.Table, f viewsFlags, rows *rows) error {
	for change, err := range table.Changes(c.Context(), f.after) {
		if err != nil || f.max == 0 {
			return err
		}
		f.max--
		kind := "set"
		if change.Deleted {
			kind = "delete"
		}
		if err := rows.add(newEntry(change), change.Version, kind, string(change.Key), string(change.Value)); err != nil {
			return err
		}
	}
	return nil
}

// parseKey reads the escapes that tables print, so that any key can be typed.
func parseKey(text string) (key []byte, _ error) {
	for text != "" {
		if text[0] != '\\' {
			key, text = append(key, text[0]), text[1:]
			continue
		}
		r, multibyte, rest, err := strconv.UnquoteChar(text, 0)
		if err != nil {
			return nil, errors.New(`a backslash starts an escape such as \xff; write \\ for the backslash itself`)
		}
		if text = rest; multibyte {
			key = append(key, string(r)...)
		} else {
			key = append(key, byte(r))
		}
	}
	return key, nil
}
