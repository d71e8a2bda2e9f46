# The assembler copies these files into the binary, where the compiler's dependency lists miss them.
$(BUILD)/obj/src/http/ui.o: $(wildcard src/http/ui/*)
