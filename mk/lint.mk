# make lint                     the folders' order, clang-format, clang-tidy, shellcheck and flake8
# make lint ONLY='src/dns/%'    just the files that match these patterns
# make format                   lets clang-format rewrite the C files; takes ONLY too

ONLY ?= %
linted = $(filter $(ONLY),$(sort $(shell find $(wildcard $1) -type f $2)))

LINT_C := $(call linted,src test bench,-name '*.[ch]')
LINT_PYTHON := $(call linted,test bench scripts,-name '*.py') $(filter $(ONLY),scripts/check-layout)
LINT_SHELL := $(call linted,.ci scripts certs packaging bench,\
                \( -name '*.bash' -o -perm -u+x -exec grep -qE '^.!.*sh$$' {} \; \) -print)

STAMPS := build/lint
TIDY_STAMPS := $(patsubst %,$(STAMPS)/%.tidy,$(filter %.c,$(LINT_C)))

.PHONY: lint lint-all lint-format lint-layout lint-shell lint-python format

lint:
	@scripts/packages install build lint
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going --output-sync lint-all

lint-all: lint-layout lint-format lint-shell lint-python $(TIDY_STAMPS)
	@echo "Lint is clean."

lint-layout:
	@scripts/check-layout

lint-format:
	@$(if $(LINT_C),clang-format --dry-run --Werror $(LINT_C))

lint-shell:
	@$(if $(LINT_SHELL),shellcheck $(LINT_SHELL))

lint-python:
	@$(if $(LINT_PYTHON),/usr/bin/python3 -m flake8 $(LINT_PYTHON))

format:
	@clang-format -i $(LINT_C)

# Even with --quiet, clang-tidy counts the warnings that it hid, so it is heard only when it fails.
$(STAMPS)/%.tidy: % .clang-tidy | $(PROTO_SOURCES)
	@mkdir -p $(@D)
	@echo "TIDY $<"
	@$(CC) $(PROJECT_FLAGS) -M -MP -MT $@ -MF $@.d $<
	@clang-tidy --quiet $< -- $(PROJECT_FLAGS) >$@ 2>&1 || { cat $@; exit 1; }

-include $(wildcard $(TIDY_STAMPS:=.d))
