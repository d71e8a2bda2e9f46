# make bench        every benchmark, in about 20 minutes; BENCH='hub --peers 1000' runs less
# make bench-docs   the same, and then the figures and the chart replace those in docs/ and the README

FLOOR_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard bench/floor/*.c))

.PHONY: bench bench-docs bench-programs

bench:
	@scripts/packages install build bench
	@scripts/tools $(TOOLS) kubernetes-server
	@$(MAKE) $(SUBMAKE_FLAGS) bench-programs
	$(WITH_TOOLS) /usr/bin/python3 bench/run.py --build $(BUILD) $(BENCH)

bench-docs: override BENCH += --update-docs
bench-docs: bench

bench-programs: $(BUILD)/peerstream $(BUILD)/bench/floor $(BUILD)/bench/grpc_hub

$(BUILD)/bench/floor: $(FLOOR_OBJECTS) $(ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

# Against Debian's copy of grpc-go, so nothing is downloaded.
$(BUILD)/bench/grpc_hub: $(wildcard bench/grpc_hub/*.go)
	GO111MODULE=off GOPATH=/usr/share/gocode CGO_ENABLED=0 go build -o $@ $^
