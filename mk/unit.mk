# Each test/unit/NAME_test.c is one cmocka program. `make SANITIZE=1 unit-NAME` runs just that one.

UNIT_NAMES := $(patsubst test/unit/%_test.c,%,$(wildcard test/unit/*_test.c))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard test/unit/support/*.c))

.PHONY: unit
.PRECIOUS: $(BUILD)/obj/%.o $(BUILD)/test/%_test

unit: $(addprefix unit-,$(UNIT_NAMES))

unit-%: $(BUILD)/test/%_test
	$<

$(BUILD)/libsupport.a: $(UNIT_SUPPORT)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/test/%_test: $(BUILD)/obj/test/unit/%_test.o $(BUILD)/libsupport.a $(ARCHIVE)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka
