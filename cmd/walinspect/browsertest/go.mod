module github.com/walchan/walchan/cmd/walinspect/browsertest

go 1.26.0

require (
	github.com/chromedp/cdproto v0.160.1
	github.com/chromedp/chromedp v0.24.0
	github.com/walchan/walchan v0.1.0
)

require (
	github.com/go-json-experiment/json v0.0.0-20260213210345-44df1a37e875 // indirect
	github.com/google/btree v1.1.3 // indirect
	github.com/klauspost/compress v1.20.5 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/walchan/walchan => ../../..
