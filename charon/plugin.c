#include "surelink.h"

static char* get_name(plugin_t* self) {
    return "surelink";
}

static bool run(plugin_t* self, plugin_feature_t* feature, bool starting, void* data) {
    starting ? negotiation_start() : negotiation_stop();
    return TRUE;
}

static int get_features(plugin_t* self, plugin_feature_t* features[]) {
    static plugin_feature_t own[] = {
        PLUGIN_CALLBACK(kernel_ipsec_register, stack_create),
        PLUGIN_PROVIDE(CUSTOM, "kernel-ipsec"),
        PLUGIN_CALLBACK(socket_register, link_socket),
        PLUGIN_PROVIDE(CUSTOM, "socket"),
        PLUGIN_DEPENDS(CUSTOM, "kernel-ipsec"),
        PLUGIN_CALLBACK(run, NULL),
        PLUGIN_PROVIDE(CUSTOM, "surelink"),
        PLUGIN_DEPENDS(CUSTOM, "socket"),
    };
    *features = own;
    return countof(own);
}

static void destroy(plugin_t* self) {
    link_stop();
}

plugin_t* surelink_plugin_create(void) {
    static plugin_t plugin = {
        .get_name = get_name, .get_features = get_features, .destroy = destroy};
    link_start();
    return &plugin;
}

#ifdef PLUGIN_DEFINE // from strongSwan 6.0.3, a plugin says which version it was built for
const char* surelink_plugin_version = VERSION;
#endif
