// Package browsertest tests walinspect serve in headless Chromium. It is a module of
// its own, so that the browser driver stays out of walchan's.
package browsertest
