package main

import (
	"testing"
	"time"
)

func TestParseTimeReadsWhatPeopleType(t *testing.T) {
	now := time.Date(2027, 3, 10, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	for text, want := range map[string]string{
		"2027-01-02T15:04:05Z":          "2027-01-02T15:04:05Z",
		"2027-01-02t15:04:05.25z":       "2027-01-02T15:04:05.25Z",
		"2027-01-02 15:04:05-01:00":     "2027-01-02T16:04:05Z",
		"2027-01-02T15:04:05.000+02:00": "2027-01-02T13:04:05Z", // as tables print it
		"2027-01-02 15:04":              "2027-01-02T13:04:00Z",
		" 2027-01-02 ":                  "2027-01-01T22:00:00Z",
		"90m":                           "2027-03-10T08:30:00Z",
		"-1h":                           "2027-03-10T09:00:00Z",
		"1d12h ago":                     "2027-03-08T22:00:00Z",
	} {
		if got, err := parseTime(text, now); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q gives %v, %v; want %s", text, got.UTC(), err, want)
		}
	}
	for _, text := range []string{"", "ago", "5", "+1h", "01/02/2027", "2027-02-30", "15:04", "1798900000", "999999999w"} {
		if got, err := parseTime(text, now); err == nil {
			t.Errorf("%q gives %v, want an error", text, got)
		}
	}
}

func TestParseSizeTellsDecimalUnitsFromBinary(t *testing.T) {
	for text, want := range map[string]int64{"4096": 4096, "2MB": 2e6, "2 mib": 2 << 20, "1.5GiB": 3 << 29} {
		if got, err := parseSize(text); err != nil || got != want {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "1,5GB", "9EiB", "2 bananas"} {
		if got, err := parseSize(text); err == nil {
			t.Errorf("%q gives %d, want an error", text, got)
		}
	}
}
