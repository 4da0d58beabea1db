package backup

import "bytes"

// RestoreOn is Restore on another disk.
var RestoreOn = restore

// Record is one record of a forged backup: a file, its data, or the end.
type Record struct {
	Kind    byte
	Number  uint64
	Payload string
}

// The kinds.
const (
	Start = byte(kindStart)
	File  = byte(kindFile)
	Data  = byte(kindData)
	End   = byte(kindEnd)
)

// Forge returns a backup whose checksums are right, whatever it says.
func Forge(records ...Record) []byte {
	var b bytes.Buffer
	out := newEncoder(&b)
	for _, r := range records {
		_ = out.write(record{kind(r.Kind), r.Number, []byte(r.Payload)})
	}
	_ = out.to.Flush()
	return b.Bytes()
}
