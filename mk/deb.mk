# make deb    build/peerstream_VERSION_ARCH.deb

DEB_TREE := $(BUILD)/deb/peerstream
DEB_MAINTAINER ?= $(shell git log -1 --format='%an <%ae>' 2>/dev/null || echo "$$DEBFULLNAME <$$DEBEMAIL>")

.PHONY: deb

# In a copy, since Debian's tools want a debian/ folder at the top and leave their files in it.
deb:
	@scripts/packages install build deb
	rm -rf $(BUILD)/deb
	mkdir -p $(DEB_TREE)
	cp -R Makefile mk packaging packaging/debian proto scripts src $(DEB_TREE)
	cd $(DEB_TREE) && export maintainer="$(DEB_MAINTAINER)" && \
	    perl -pi -e 's/\@MAINTAINER\@/$$ENV{maintainer}/' debian/control && \
	    printf 'peerstream (%s) unstable; urgency=medium\n\n  * Version %s.\n\n -- %s  %s\n' \
	        $(VERSION) $(VERSION) "$$maintainer" "$$(date -R)" >debian/changelog && \
	    env -u MAKELEVEL MAKEFLAGS=VERSION=$(VERSION) DEB_BUILD_OPTIONS=noautodbgsym \
	        dpkg-buildpackage --build=binary --no-sign
	mv $(BUILD)/deb/peerstream_$(VERSION)_*.deb $(BUILD)/
