package main

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// format is how a file spells its text. Positions count the file's own bytes, so
// the ends of lines are found before anything is decoded.
type format struct {
	newline  string
	encoding encoding.Encoding
}

// formatOf goes by the byte order mark, which Windows programs write before UTF-16.
func formatOf(file io.ReaderAt) format {
	var mark [2]byte
	_, _ = file.ReadAt(mark[:], 0) // a shorter file has none
	switch string(mark[:]) {
	case "\xff\xfe":
		return format{"\n\x00", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}
	case "\xfe\xff":
		return format{"\x00\n", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}
	}
	return format{"\n", encoding.Nop}
}

// wholeLines returns the length of the lines that have their newline, maxLines at most.
func (f format) wholeLines(text []byte) (end int) {
	for from, lines := 0, 0; lines < maxLines; from++ {
		i := bytes.Index(text[from:], []byte(f.newline))
		if i < 0 {
			break
		}
		if from += i; from%len(f.newline) == 0 { // or else it straddles two characters
			end, lines = from+len(f.newline), lines+1
		}
	}
	return end
}

// split decodes lines, and leaves out their ends and a file's byte order mark.
func (f format) split(text []byte, startsFile bool) (lines [][]byte, err error) {
	if text, err = f.encoding.NewDecoder().Bytes(text); err != nil {
		return nil, err
	}
	if startsFile {
		text = bytes.TrimPrefix(text, []byte("\ufeff"))
	}
	for line := range bytes.Lines(text) {
		if whole, ok := bytes.CutSuffix(line, []byte("\n")); ok {
			line = bytes.TrimSuffix(whole, []byte("\r"))
		}
		lines = append(lines, line)
	}
	return lines, nil
}
