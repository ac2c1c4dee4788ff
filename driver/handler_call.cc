#include "handler_call.hh"

#include <click/args.hh>

namespace driver {

FoundHandler find_handler(const Element& context, std::string_view name) {
    const Router& router = *context.router();
    const size_t dot = name.find('.');
    Element* element = router.root_element();
    if (dot == std::string_view::npos) {
        if (context.eindex() >= 0 && Router::handler(&context, to_click(name)))
            element = router.element(context.eindex());
    } else {
        const String owner = to_click(name.substr(0, dot));
        name.remove_prefix(dot + 1);
        uint16_t number = 0;
        if (!owner.empty() && !IntArg::parse(owner, number))
            element = router.find(owner, &context);
        else if (number > 0)
            element = router.element(number - 1);
    }
    return {element, element ? Router::handler(element, to_click(name)) : nullptr};
}

FoundHandler require_handler(const Element& context, std::string_view name, bool write,
                             ErrorHandler* errh) {
    const FoundHandler found = find_handler(context, name);
    if (found.allows(write))
        return found;
    if (!found.element)
        errh->error("no element named '%s'", std::string(name.substr(0, name.find('.'))).c_str());
    else
        errh->error("no '%s' %s handler", std::string(name).c_str(), write ? "write" : "read");
    return {};
}

} // namespace driver
