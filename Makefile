GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CURDIR)/.build/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# go.mod holds the oldest versions that we support. These are the recent ones.
RECENT := \
	github.com/aws/aws-sdk-go-v2@v1.51.1 \
	github.com/aws/aws-sdk-go-v2/config@v1.34.2 \
	github.com/aws/aws-sdk-go-v2/service/cloudwatch@v1.76.0 \
	github.com/aws/aws-sdk-go-v2/service/dynamodb@v1.76.2 \
	github.com/aws/aws-sdk-go-v2/service/kinesis@v1.59.1 \
	github.com/aws/smithy-go@v1.31.2 \
	github.com/prometheus/client_golang@v1.23.2 \
	go.opentelemetry.io/otel@v1.48.0 \
	go.opentelemetry.io/otel/metric@v1.48.0

PROMTOOL := $(CURDIR)/.build/prometheus/usr/bin/promtool

.PHONY: demo test check test-race test-seeds simulate test-alerts test-aws test-integration test-recent test-install lint fuzz bench

demo:
	@go run ./internal/demo

test:
	go test $(TESTFLAGS) ./...

# The long suites. The benchmarks run once, only to show that they do.
check: lint test-race test-seeds test-recent test-alerts test-integration test-install demo
	$(MAKE) bench BENCHFLAGS='-count 1 -benchtime 1x'

# It leaves out the counts of allocations and the simulation, which would take many minutes.
test-race:
	go test -race -timeout 30m $(TESTFLAGS) ./...

test-seeds:
	$(MAKE) simulate SEEDS=40

FROM := 1
SEEDS := 1000

simulate:
	@cd internal/test/simulation && go test -timeout 0 -run '^TestSeeds$$' -from $(FROM) -seeds $(SEEDS) $(if $(TRACE),-events) $(if $(RESULTS),-results) $(if $(TWICE),-twice) $(if $(SETUP),-setup) $(if $(SYNC),-sync $(SYNC))

test-alerts: $(PROMTOOL)
	$(PROMTOOL) test rules deploy/alerts_test.yaml
	go test -tags alerts -count=1 ./deploy ./cmd/kclguard/internal/watch -promtool $(PROMTOOL) -deploy $(CURDIR)/deploy

# It is unpacked and not installed, since Debian's package would start a server. With lists of its own,
# apt needs no root. From Debian 13 and Ubuntu 24.04 on, promtool is a package of its own.
APT := apt-get -o Dir::State::lists=$(CURDIR)/.build/apt/lists -o Dir::Cache=$(CURDIR)/.build/apt

$(PROMTOOL):
	mkdir -p .build/apt/lists/partial .build/prometheus
	$(APT) -qq update || true # a source that is down may not be the one that has it
	cd .build/prometheus && rm -f *.deb && { $(APT) download promtool || $(APT) download prometheus; } && dpkg -x *.deb .

# For a real account. docs/testing.md says what it needs and what it creates.
test-aws:
	@test -n '$(ROLE)' || { echo 'Name a role: make test-aws ROLE=arn:aws:iam::ACCOUNT:role/NAME' >&2; exit 2; }
	go test -tags aws -c -o .build/contract.test ./internal/test/contract
	exec .build/contract.test -test.v -test.run '^TestOnAWS$$' -role '$(ROLE)' -kms-key '$(KMS_KEY)'

test-integration:
	cd integration && npm ci
	go test -race -count=1 -tags integration ./integration

# The race detector gets the tests in which the guard shares memory with the SDK.
ON_RECENT := -modfile=$(CURDIR)/.build/recent.mod -mod=mod

test-recent:
	mkdir -p .build
	cp go.mod .build/recent.mod
	cp go.sum .build/recent.sum
	go get -modfile=.build/recent.mod $(RECENT)
	go test $(ON_RECENT) ./...
	go test $(ON_RECENT) -race -run 'Probe|Subscription|Event|FanOut' ./interceptor ./internal/tap ./internal/test/e2e

test-install:
	.ci/install-check

lint: $(GOLANGCI_LINT)
	go build ./...
	go vet -tags integration,aws,alerts ./...
	go mod tidy -diff
	$(GOLANGCI_LINT) run ./...
	cd bench && go vet ./... && $(GOLANGCI_LINT) run ./...
	test -z "$$(gofmt -l examples/vmware-kcl)"

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

fuzz:
	go test ./diagnosis -run '^$$' -fuzz FuzzExplain -fuzztime 1m -fuzzminimizetime 20x
	go test ./internal/tap -run '^$$' -fuzz FuzzEventsAreReadAsTheSDKReadsThem -fuzztime 1m -fuzzminimizetime 20x

bench:
	cd bench && go test -run '^$$' -bench . -benchmem -count 5 $(BENCHFLAGS)
