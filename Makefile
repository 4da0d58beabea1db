# The modules beside the root. Each has its own dependencies and its own tests.
NESTED := benchmarks cmd/walinspect/browsertest integrations/jetstream integrations/otel integrations/otel/e2e integrations/prometheus

GOLANGCI_LINT ?= golangci-lint
CUTS ?= 100
FUZZTIME ?= 10m

.PHONY: test test-nested test-386 race vet lint soak crash fuzz bench install-test

# The library and the commands. It needs only Go.
test:
	go test ./...

# The integrations, the peers' adapters, and the page in Chromium.
test-nested:
	set -e; for module in $(NESTED); do go -C $$module test ./...; done

test-386:
	GOARCH=386 go test -short ./...

race:
	go test -race -short ./...

# Type-checks every module, and the root for the other systems too.
vet:
	set -e; for module in . $(NESTED); do go -C $$module vet ./...; done
	set -e; for target in darwin/arm64 windows/amd64 linux/arm64; do GOOS=$${target%/*} GOARCH=$${target#*/} go vet ./...; done

lint:
	set -e; for module in . $(NESTED); do (cd $$module && $(GOLANGCI_LINT) run ./...); done

# A million crash states on the simulated disk.
soak:
	go test -count=1 -v -timeout 60m ./internal/crashsim -states 1000000

# Power cuts and full volumes on ext4, XFS and btrfs. It needs root and their mkfs.
crash:
	WALCHAN_CUTS=$(CUTS) go test -count=1 -p 1 -v -timeout 60m -run 'OnVolume|TestCut|TestFill' ./internal/powercut ./internal/faults ./channel/control ./examples/counter

fuzz:
	set -e; for target in $$(go test ./fuzz -list '^Fuzz' | grep '^Fuzz'); do \
		go test ./fuzz -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 200x; done

# Every speed target, beside the peers.
bench:
	go -C benchmarks run . $(BENCHFLAGS)

# Installs and imports the last commit as a new user would, outside the checkout.
install-test:
	bash .ci/install-test
