// Package show writes results for people and for programs, and keeps stored text from
// acting on a terminal.
package show

import (
	"fmt"
	"unicode"
	"unicode/utf8"
)

// Escape spells out what could act on a terminal or disguise a line: control
// characters, those that reorder or break text, and bytes that are not UTF-8.
func Escape(text string) string { return string(appendEscaped(nil, []byte(text))) }

// appendEscaped spells characters as JSON does, so it leaves the meaning of JSON alone.
func appendEscaped(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r >= ' ' && r <= '~':
			dst = append(dst, text[0])
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}
