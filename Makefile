# The modules beside the root. Each has its own dependencies and its own tests.
NESTED := $(filter-out .,$(patsubst ./%,%,$(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/testdata/*'))))

GOLANGCI_LINT ?= golangci-lint
FUZZTIME ?= 10m
CUTS ?= 100

.PHONY: test test-nested race vet lint soak crash fuzz bench install-test

test: ## The library and the commands. Needs only Go.
	go test ./...

test-nested: ## The integrations, the peers' adapters and the browser test.
	set -e; for module in $(NESTED); do go -C $$module test ./...; done

race:
	go test -race -short ./...

vet: ## Type-checks every module, and the root for every system.
	set -e; for module in . $(NESTED); do go -C $$module vet ./...; done
	set -e; for target in darwin/arm64 windows/amd64 linux/arm64 linux/386; do \
		GOOS=$${target%/*} GOARCH=$${target#*/} go vet ./...; done

lint:
	set -e; for module in . $(NESTED); do (cd $$module && $(GOLANGCI_LINT) run ./...); done

bench: ## Every speed target, beside the peers.
	go -C benchmarks run . $(BENCHFLAGS)
