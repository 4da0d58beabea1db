package show

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// UnknownTotal is the total of work whose size is not known.
const UnknownTotal = -1

// Progress counts the bytes of long work on standard error, if that is a terminal.
type Progress struct{ bar *progressbar.ProgressBar }

// NewProgress starts a count. One that is not wanted, since results are going to the
// same terminal meanwhile, stays hidden.
func NewProgress(doing string, total int64, wanted bool) *Progress {
	if !wanted || total == 0 || !IsTerminal(os.Stderr) {
		return &Progress{}
	}
	return &Progress{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(doing),
		progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())}
}

// Add counts n more bytes. A total that proves too low does no harm.
func (p *Progress) Add(n int64) {
	if p.bar != nil {
		_ = p.bar.Add64(n)
	}
}

// Write counts bytes, for [io.TeeReader] and [io.MultiWriter].
func (p *Progress) Write(b []byte) (int, error) {
	p.Add(int64(len(b)))
	return len(b), nil
}

// End erases the count.
func (p *Progress) End() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
