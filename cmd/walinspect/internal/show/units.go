package show

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/xhit/go-str2duration/v2"
)

// Size spells a number of bytes, as "16 MiB".
func Size(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// Count spells a number of things, as "1 event" or "1,024 events".
func Count[N int | uint64](n N, thing string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), thing, "")
}

// Offsets spells the offsets from from up to to, naming the first and the last.
func Offsets(from, to uint64) string {
	switch {
	case from >= to:
		return "no offsets"
	case from+1 == to:
		return fmt.Sprintf("offset %d", from)
	}
	return fmt.Sprintf("offsets %d to %d", from, to-1)
}

// Time spells a time in the local zone, as RFC 3339, and the zero time as "".
func Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02T15:04:05.000Z07:00")
}

// Age spells a duration to the second, and zero as "".
func Age(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return str2duration.String(d.Round(time.Second))
}
