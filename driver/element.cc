#include <click/element.hh>

#include <click/args.hh>
#include <click/router.hh>

#include "port_codes.hh"

#include <stdexcept>

namespace {

void* as_user_data(int value) {
    return reinterpret_cast<void*>(intptr_t{value}); // NOLINT(performance-no-int-to-ptr)
}

} // namespace

void driver::CallDepth::fail(const Element* callee, Packet* packet) {
    if (packet)
        packet->kill();
    depth -= 1; // a constructor that throws gets no destructor
    throw std::runtime_error("a push or pull has passed through " + std::to_string(max_depth) +
                             " elements: the graph has a loop at '" + callee->name().c_str() + "'");
}

void* Element::cast(const char* name) {
    return std::strcmp(name, class_name()) == 0 ? this : nullptr;
}

int Element::configure(Vector<String>& conf, ErrorHandler* errh) {
    return Args(conf, this, errh).complete();
}

Element* Element::hotswap_element() const {
    const Router* old = _router->hotswap_router();
    return old ? old->find(_name) : nullptr;
}

void Element::push(int port, Packet* packet) {
    if (Packet* result = simple_action(packet))
        output(port).push(result);
}

Packet* Element::pull(int port) {
    Packet* packet = input(port).pull();
    return packet ? simple_action(packet) : nullptr;
}

std::vector<int> Element::ports_across(bool is_output, int port) const {
    const std::string_view code = flow_code();
    const driver::PortFlow flow(code, is_output, port);
    std::vector<int> ports;
    for (int other = 0; other < nports(!is_output); ++other)
        if (code == COMPLETE_FLOW || flow.meets(driver::PortFlow(code, !is_output, other)))
            ports.push_back(other);
    return ports;
}

Handler& Element::handler_slot(const String& name) {
    for (Handler& handler : _handlers)
        if (handler._name == name)
            return handler;
    Handler& handler = _handlers.emplace_back();
    handler._name = name;
    return handler;
}

void Element::add_read_handler(const String& name, ReadHandlerCallback callback,
                               const void* user_data, uint32_t flags) {
    Handler& handler = handler_slot(name);
    handler._read = callback;
    handler._read_data = const_cast<void*>(user_data);
    handler._flags |= flags;
}

void Element::add_read_handler(const String& name, ReadHandlerCallback callback, int user_data,
                               uint32_t flags) {
    add_read_handler(name, callback, as_user_data(user_data), flags);
}

void Element::add_read_handler(const char* name, ReadHandlerCallback callback, int user_data,
                               uint32_t flags) {
    add_read_handler(String(name), callback, user_data, flags);
}

void Element::add_write_handler(const String& name, WriteHandlerCallback callback,
                                const void* user_data, uint32_t flags) {
    Handler& handler = handler_slot(name);
    handler._write = callback;
    handler._write_data = const_cast<void*>(user_data);
    handler._flags |= flags;
}

void Element::add_write_handler(const String& name, WriteHandlerCallback callback, int user_data,
                                uint32_t flags) {
    add_write_handler(name, callback, as_user_data(user_data), flags);
}

void Element::add_write_handler(const char* name, WriteHandlerCallback callback, int user_data,
                                uint32_t flags) {
    add_write_handler(String(name), callback, user_data, flags);
}
