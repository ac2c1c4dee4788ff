# A Click package of your own that builds on Surelink's installed headers. `make` gives mine.uo.
# Click's own rules do the work, and compile each source that exports or provides something.

package := mine
.DEFAULT_GOAL := $(package).uo
srcdir := .
clickbuild_prefix ?= $(patsubst %/bin/click-buildtool,%,$(shell command -v click-buildtool))

# The headers lie beside Surelink's package, on CLICKPATH or under Click's prefix.
places := $(subst :, ,$(CLICKPATH)) $(clickbuild_prefix)/share/click
headers := $(firstword $(wildcard $(SURELINK_PREFIX:%=%/include/surelink) $(places:%=%/surelink-headers)))
$(if $(headers),,$(error Surelink's headers are not found; set CLICKPATH to PREFIX/share/click:))

include $(clickbuild_prefix)/share/click/config.mk
include $(clickbuild_prefix)/share/click/pkg-config.mk

# The headers of a FastClick with DPDK include DPDK's, and its make fragments omit those flags.
ifneq ($(shell grep -s '^.define HAVE_DPDK 1' $(clickbuild_prefix)/include/click/config*.h),)
DPDK_CFLAGS ?= $(shell pkg-config --cflags libdpdk)
endif

# Surelink's functions come from its own package, which a graph must require first.
CXXFLAGS := $(DPDK_CFLAGS) $(CLICKCXXFLAGS) -fPIC -std=c++17 -I$(headers)

CLICK_BUILDTOOL := $(clickbuild_prefix)/bin/click-buildtool
CLICK_ELEM2PACKAGE := $(CLICK_BUILDTOOL) elem2package
include $(clickbuild_prefix)/share/click/pkg-userlevel.mk
