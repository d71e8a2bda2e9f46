# make install     the binary, its man page, bash completion, a systemd unit and alert rules, under PREFIX
# make uninstall   removes those, and leaves data and configuration alone
# DESTDIR stages either in another folder, as for a package.

PREFIX ?= /usr/local
UNIT_DIR ?= $(PREFIX)/lib/systemd/system

INSTALLED_BINARY = $(DESTDIR)$(PREFIX)/bin/peerstream
INSTALLED_MANUAL = $(DESTDIR)$(PREFIX)/share/man/man1/peerstream.1
INSTALLED_COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/peerstream
INSTALLED_UNIT = $(DESTDIR)$(UNIT_DIR)/peerstream.service
INSTALLED_ALERTS = $(DESTDIR)$(PREFIX)/share/peerstream/alerts.yml

.PHONY: install uninstall

# Through a pipe, so that `sudo make install` leaves nothing of root's in the checkout.
install: SHELL := /bin/bash
install: .SHELLFLAGS := -o pipefail -c
install: $(BUILD)/peerstream
	install -D -m 755 $< "$(INSTALLED_BINARY)"
	$< manual | install -D -m 644 /dev/stdin "$(INSTALLED_MANUAL)"
	$< completion | install -D -m 644 /dev/stdin "$(INSTALLED_COMPLETION)"
	sed 's|@PREFIX@|$(PREFIX)|' packaging/peerstream.service.in | \
		install -D -m 644 /dev/stdin "$(INSTALLED_UNIT)"
	install -D -m 644 packaging/alerts.yml "$(INSTALLED_ALERTS)"

uninstall:
	rm -f "$(INSTALLED_BINARY)" "$(INSTALLED_MANUAL)" "$(INSTALLED_COMPLETION)" "$(INSTALLED_UNIT)" \
		"$(INSTALLED_ALERTS)"
