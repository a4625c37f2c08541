# CONTRIBUTING.md says what each target needs.
.NOTPARALLEL:
.PHONY: run build test lint test-clients test-deploy test-package test-versions chaos bench redis

BINARY = $(abspath $(or $(CARGO_TARGET_DIR),target))/release/lockside
# The tests mostly wait for pauses and failovers, so more of them than cores run at once.
export RUST_TEST_THREADS ?= 6

run: redis build
	$(BINARY) dev

build:
	cargo build --release --locked

test: redis
	cargo test --locked

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	luacheck --quiet lua
	buf lint
	shellcheck .ci/run scripts/* examples/check deploy/check benches/peers/build benches/peers/run

test-clients: redis build
	LOCKSIDE_BIN=$(BINARY) examples/check

test-deploy: redis build
	LOCKSIDE_BIN=$(BINARY) deploy/check

test-package: redis
	scripts/test-package

test-versions:
	scripts/test-versions

chaos: redis
	cargo test --release --locked --test chaos -- --ignored --nocapture --test-threads 1

bench: redis
	benches/peers/build
	cargo bench --locked --bench locks

redis:
	@command -v redis-server >/dev/null || scripts/install-redis
