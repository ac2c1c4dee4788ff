// read_endpoint(), as released.
#pragma once

#include "elements/api/element.hh"

namespace surelink {

inline bool read_endpoint(const char* keyword, const String& text, std::optional<Endpoint>& out,
                          ErrorHandler* errh) {
    if (text.empty())
        return true;
    out = Endpoint::parse(to_std(text));
    if (!out)
        errh->error("%s must look like 192.0.2.1:4500 or [2001:db8::1]:4500", keyword);
    return out.has_value();
}

} // namespace surelink
