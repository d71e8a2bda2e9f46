# make test       every test but the slow ones, under ASan and UBSan
# make test-slow  the end-to-end tests that take minutes
# make soak       churn and reconnects for SOAK_MINUTES; memory and descriptors must stay flat
# make SANITIZE=1 e2e E2E='-k dns'    some of the end-to-end tests

JOBS ?= $(shell nproc)
SOAK_MINUTES ?= 20

# Targets that install packages build in a second make, because the first asked pkg-config too soon.
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

# Programs from conda-forge come last on the PATH. Debian's Prometheus lacks Consul discovery.
TOOLS ?= $(CURDIR)/build/tools
FULL_PROMETHEUS = $(or $(wildcard $(TOOLS)/bin/prometheus),prometheus)
WITH_TOOLS = PATH="$$PATH:$(TOOLS)/bin" PROMETHEUS="$${PROMETHEUS:-$(FULL_PROMETHEUS)}"
TEST_TOOLS := kubernetes-server prometheus opentofu

# Debian's python3 is the one that sees Debian's modules. Tests mostly wait, hence two to a core.
PYTEST = $(WITH_TOOLS) PEERSTREAM=$(BUILD)/peerstream PYTHONDONTWRITEBYTECODE=1 \
         /usr/bin/python3 -m pytest -q
PYTEST_WORKERS = $(shell echo $$(($(JOBS) > 8 ? 16 : 2 * $(JOBS))))

.PHONY: test test-slow soak test-programs e2e

test:
	@scripts/packages install build test
	@scripts/tools $(TOOLS) $(TEST_TOOLS)
	@$(MAKE) $(SUBMAKE_FLAGS) SANITIZE=1 test-programs
	@$(MAKE) $(SUBMAKE_FLAGS) SANITIZE=1 test-suites

test-slow:
	@scripts/packages install build test slow
	@scripts/tools $(TOOLS) $(TEST_TOOLS) nomad vault traefik coredns
	@$(MAKE) $(SUBMAKE_FLAGS) SANITIZE=1 e2e E2E='-m slow'

# Not sanitized, since it is the real allocator whose memory must stay flat.
soak:
	@scripts/packages install build test
	@$(MAKE) $(SUBMAKE_FLAGS) all
	SOAK_SECONDS=$$(($(SOAK_MINUTES) * 60)) $(PYTEST) -s -m slow test/e2e/test_soak.py

test-programs: all $(patsubst test/unit/%.c,$(BUILD)/test/%,$(wildcard test/unit/*_test.c))

.PHONY: test-suites
test-suites:
	@MAKE='$(MAKE)' scripts/run-suites unit sim fuzz-replay e2e

e2e: all
	@$(PYTEST) -n $(PYTEST_WORKERS) test/e2e $(E2E)
