# Each test/sim/NAME_test.c runs real gateways' cores in test/sim/world/, which stands in for the
# clock, the loop, gRPC and the cluster at link time.
# make SANITIZE=1 sim SEED=7 RUNS=1    repeats one run of the seeded simulation

SIM_NAMES := $(patsubst test/sim/%_test.c,%,$(wildcard test/sim/*_test.c))
SIM_WORLD := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard test/sim/world/*.c))
SIM_WRAPS := -Wl,--wrap=RAND_bytes,--wrap=tls_chain_verify_pems,--wrap=tls_chain_root

.PHONY: sim
.PRECIOUS: $(BUILD)/sim/%_test

sim: $(addprefix sim-,$(SIM_NAMES))

sim-%: $(BUILD)/sim/%_test
	$<

$(BUILD)/sim/%_test: $(BUILD)/obj/test/sim/%_test.o $(SIM_WORLD) $(BUILD)/libsupport.a $(ARCHIVE)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) $(SIM_WRAPS) -o $@ $^ $(LDLIBS) -lcmocka
