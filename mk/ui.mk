# The assembler copies these files into the binary, where the compiler's dependency lists miss them.
$(BUILD)/obj/src/api/ui/routes.o: $(wildcard src/api/ui/page/*)
