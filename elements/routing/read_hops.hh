// An argument that lists gateways by their public keys.
#pragma once

#include "core/routing/chain.hh"
#include "elements/api/element.hh"

#include <click/confparse.hh>

namespace surelink {

// Reports a bad one, and returns false.
inline bool read_hops(const char* keyword, const String& text, std::vector<chain::Hop>& out,
                      ErrorHandler* errh) {
    for (const std::string& word : words_of(cp_unquote(text))) {
        PublicKey key{};
        if (!from_base64(text_bytes(word.c_str()), key)) {
            errh->error("%s must be public keys of 44 base64 characters, all in quotes", keyword);
            return false;
        }
        out.push_back(chain::hop_of(key));
    }
    return true;
}

} // namespace surelink
