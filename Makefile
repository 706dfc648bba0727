# Each target first installs what it needs; scripts/install.sh has the lists.

CARGO ?= cargo
VERSIONS := 14 15 16 17 18
NEWEST := $(lastword $(VERSIONS))
OLDEST := $(firstword $(VERSIONS))
# Each is a version, or those of the first and the second node, as in `make test-all ROUNDS="16 17/15"`.
ROUNDS := $(VERSIONS) $(OLDEST)/$(NEWEST) $(NEWEST)/$(OLDEST)

# Arguments for the test harness or the benchmark, as in `make bench ARGS="--shape uuid scan"`.
ARGS :=

TEST := $(CARGO) test --locked --workspace --no-fail-fast
# The tests whose subject changes between PostgreSQL versions: types, decoding and catalogs.
VERSIONED := --test diff --test trees --test database

.PHONY: demo build test test-newest test-all lint bench package

demo:
	scripts/install.sh build server
	$(CARGO) run --locked --release -- demo

build:
	scripts/install.sh build
	$(CARGO) build --locked --release

test:
	scripts/install.sh build server test curl
	PGPARITY_PG_BIN_NEWEST=$$(scripts/postgres.sh $(NEWEST)) $(TEST) $(ARGS)

test-newest:
	scripts/install.sh build server test curl
	bin=$$(scripts/postgres.sh $(NEWEST)) && \
	PGPARITY_PG_BIN=$$bin PGPARITY_PG_BIN_NEWEST=$$bin $(TEST) $(VERSIONED)

# Every test on every version, then the oldest against the newest, both ways round. It goes on
# after a round that fails, and names those rounds at the end.
test-all:
	scripts/install.sh build server test curl locale
	for version in $(VERSIONS); do scripts/postgres.sh $$version || exit; done
	export PGPARITY_PG_BIN_NEWEST=$$(scripts/postgres.sh $(NEWEST)); failed=; \
	for round in $(ROUNDS); do \
		echo "PostgreSQL $$round"; \
		PGPARITY_PG_BIN=$$(scripts/postgres.sh $${round%/*}) \
		PGPARITY_PG_BIN_SECOND=$$(scripts/postgres.sh $${round#*/}) \
		$(TEST) $(ARGS) || failed="$$failed $$round"; \
	done; \
	[ -z "$$failed" ] || { echo "failed on PostgreSQL$$failed" >&2; exit 1; }

lint:
	scripts/install.sh build lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	shellcheck .ci/run scripts/*.sh packaging/*.sh packaging/deb/p*
	cd crates/pgparity/web && npm install --silent --no-audit --no-fund && npm run --silent check

bench: build target/reladiff/bin/reladiff
	scripts/install.sh server curl
	$(CARGO) run --locked --release -p pgparity-bench -- --reladiff target/reladiff/bin/reladiff $(ARGS)

target/reladiff/bin/reladiff:
	scripts/install.sh python
	python3 -m venv target/reladiff
	target/reladiff/bin/pip install --quiet 'reladiff==0.6.0' psycopg2-binary

package: build
	scripts/install.sh package
	packaging/build.sh target/release/pgparity target/dist
