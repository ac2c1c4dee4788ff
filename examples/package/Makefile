# A Click package of your own that builds on Surelink's installed headers. `make` gives mine.uo.
# Click's own rules do the work, and compile each source that exports or provides something.

package := mine
.DEFAULT_GOAL := $(package).uo
srcdir := .
clickbuild_prefix ?= $(patsubst %/bin/click-buildtool,%,$(shell command -v click-buildtool))
SURELINK_PREFIX ?= $(clickbuild_prefix)

include $(clickbuild_prefix)/share/click/config.mk
include $(clickbuild_prefix)/share/click/pkg-config.mk

# Surelink's functions come from its own package, which a graph must require first.
CXXFLAGS := $(CLICKCXXFLAGS) -fPIC -std=c++17 -I$(SURELINK_PREFIX)/include/surelink

CLICK_BUILDTOOL := $(clickbuild_prefix)/bin/click-buildtool
CLICK_ELEM2PACKAGE := $(CLICK_BUILDTOOL) elem2package
include $(clickbuild_prefix)/share/click/pkg-userlevel.mk
