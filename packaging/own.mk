# A user's packages, for the testbed's --package. scripts/lab/own_code.py copies the sources of each to
# a folder packages/KEY/NAME, and names the folders in OWN.
#
# make OWN=FOLDERS FOLDER/package.uo                for Click
# make OWN=FOLDERS packages/KEY/surelink-driver     the embedded driver, with all of them linked in

OWN_SOURCES := $(wildcard $(OWN:%=%/*.cc))
own_objects = $(patsubst %.cc,obj/$(1)/%.o,$(filter $(2)%,$(OWN_SOURCES)))

obj/own-embedded/%.o: %.cc Makefile
	$(call say,CXX) $(COMPILE) -I$(srcdir)/driver/include -Iinclude -c $< -o $@

obj/own-names/%.o: Makefile
	$(call say,CXX) echo 'static const driver::PackageExport name("$(notdir $*)");' | \
		$(COMPILE) -I$(srcdir)/driver/include -include $(srcdir)/driver/registry.hh -x c++ -c - -o $@

packages/%/surelink-driver: $(call own_objects,own-embedded) $(OWN:%=obj/own-names/%.o) $(OWN) \
		$(patsubst %.cc,obj/embedded/%.o,$(DRIVER) $(ELEMENTS)) $(CORE_OBJECTS)
	$(call say,LINK) $(CXX) $(CXXFLAGS) $(LDFLAGS) $(filter %.o,$^) $(LIBS) -o $@

obj/own-click/%.o: %.cc Makefile
	$(call say,CXX) $(COMPILE_PACKAGE) -Iinclude -c $< -o $@

# Surelink's functions come from its own package, which a graph must require first.
packages/%/package.uo: $(call own_objects,own-click)
	$(call say,LINK) echo $(@D) | $(BUILDTOOL) findelem -r userlevel -r surelink -P | \
		$(BUILDTOOL) elem2package $(notdir $*) | $(COMPILE_PACKAGE) -I. -x c++ -c - -o $(@D)/package.o && \
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -shared $(@D)/package.o $(call own_objects,own-click,$(@D)/) -o $@

.SECONDARY: $(call own_objects,own-embedded) $(call own_objects,own-click) $(OWN:%=obj/own-names/%.o)
