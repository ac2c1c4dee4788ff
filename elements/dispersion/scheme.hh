// The arguments that the elements of dispersion share. Both report a bad one, and return false.
#pragma once

#include "core/dispersion/scrambler.hh"
#include "core/dispersion/shares.hh"
#include "elements/api/element.hh"

namespace surelink {

constexpr const char* name_of(Scheme scheme) {
    return scheme == Scheme::split ? "split" : "scramble";
}

inline bool read_scheme(const String& text, Scheme& out, ErrorHandler* errh) {
    out = text == "scramble" ? Scheme::scramble : Scheme::split;
    return text == name_of(out) || errh->error("SCHEME must be split or scramble") == 0;
}

inline bool read_scrambler(const String& key_file, std::optional<Scrambler>& out,
                           ErrorHandler* errh) {
    Key key;
    if (!read_key_file("KEY_FILE", key_file, key, errh))
        return false;
    out.emplace(Scrambler::start_for(key));
    return true;
}

} // namespace surelink
