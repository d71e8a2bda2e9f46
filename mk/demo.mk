.PHONY: demo

demo:
	@scripts/packages install build demo
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@scripts/demo $(BUILD)/peerstream
