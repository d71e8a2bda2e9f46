# Each test/fuzz/NAME_fuzz.c is a libFuzzer target, with its seeds in test/fuzz/corpus/NAME/.
# make fuzz                  runs each for FUZZ_SECONDS; FUZZ=NAME picks some
# make SANITIZE=1 fuzz-replay    feeds each its seeds once, and needs no clang

FUZZ ?= $(patsubst test/fuzz/%_fuzz.c,%,$(wildcard test/fuzz/*_fuzz.c))
FUZZ_SECONDS ?= 60

.PHONY: fuzz fuzz-replay
.PRECIOUS: $(BUILD)/test/%_fuzz $(BUILD)/test/%_replay

fuzz:
	@scripts/packages install build fuzz
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going BUILD=build/fuzz CC=clang SANITIZE=1 \
	    CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' $(addprefix fuzz-run-,$(FUZZ))

# What it finds stays in build/, for the next run to go on from. So does an input that fails.
fuzz-run-%: $(BUILD)/test/%_fuzz
	@mkdir -p $(BUILD)/corpus/$*
	@echo "FUZZ $* for $(FUZZ_SECONDS) s"
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -close_fd_mask=3 -artifact_prefix=$(BUILD)/$*- \
	    $(BUILD)/corpus/$* test/fuzz/corpus/$* 2>$(BUILD)/$*.log || \
	    { tail -n 60 $(BUILD)/$*.log; exit 1; }
	@echo "$*: $$(tail -n 1 $(BUILD)/$*.log), no failure"

fuzz-replay: $(addprefix fuzz-replay-,$(FUZZ))

fuzz-replay-%: $(BUILD)/test/%_replay
	@$< $(wildcard test/fuzz/corpus/$*/*)

FUZZ_INPUTS = $(BUILD)/obj/test/fuzz/%_fuzz.o $(BUILD)/libsupport.a $(ARCHIVE)

$(BUILD)/test/%_fuzz: $(FUZZ_INPUTS)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

$(BUILD)/test/%_replay: $(BUILD)/obj/test/fuzz/replay.o $(FUZZ_INPUTS)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka
