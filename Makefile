# make            build/peerstream; installs nothing
# make demo       two gateways on loopback, step by step
# make test       every test, under ASan and UBSan
# The other targets are in mk/, a file for each.

VERSION := 0.2.0

# `make SANITIZE=1` builds the same targets with ASan and UBSan, in a folder of their own.
ifdef SANITIZE
BUILD ?= build/sanitize
CFLAGS ?= -O1 -g
override CFLAGS += -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else
BUILD ?= build
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
endif

LIBRARIES := libnghttp2 libevent_core libevent_extra libevent_openssl openssl libprotobuf-c \
             sqlite3 jansson ldns libcurl yaml-0.1 libpcre2-8
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
            -Wundef $(if $(WERROR),-Werror)
GENERATED := build/generated
PROJECT_FLAGS := -std=c11 -D_GNU_SOURCE -DPEERSTREAM_VERSION='"$(VERSION)"' -Isrc \
                 -isystem $(GENERATED) $(shell pkg-config --cflags $(LIBRARIES) 2>/dev/null)
LDLIBS += $(shell pkg-config --libs $(LIBRARIES) 2>/dev/null) -pthread -lm

PROTO_SOURCES := $(patsubst proto/%.proto,$(GENERATED)/%.pb-c.c,$(wildcard proto/*.proto))
SOURCES := $(sort $(shell find src -name '*.c'))
OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(SOURCES) $(PROTO_SOURCES))
MAIN := $(BUILD)/obj/src/cli/main.o
ARCHIVE := $(BUILD)/libpeerstream.a

.PHONY: all clean prerequisites
.DELETE_ON_ERROR:
.SECONDARY: $(PROTO_SOURCES)

all: $(BUILD)/peerstream

$(BUILD)/peerstream: $(MAIN) $(ARCHIVE)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(ARCHIVE): $(filter-out $(MAIN),$(OBJECTS))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/obj/%.o: %.c Makefile | $(PROTO_SOURCES)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: proto/%.proto | prerequisites
	@mkdir -p $(@D)
	protoc-c -Iproto --c_out=$(@D) $<

prerequisites:
	@scripts/packages check build

clean:
	rm -rf build

include $(wildcard mk/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
