// The `config` handler: new arguments for an element that runs.
#include <click/config.h>

#include "elements/api/element.hh"

#include <click/confparse.hh>
#include <click/router.hh>

#include <map>

namespace surelink {
namespace {

// By keyword. Those that have none are joined, under the name `first`.
std::map<std::string, String> arguments_in(const String& configuration, const char* first) {
    Vector<String> conf;
    cp_argvec(configuration, conf);
    std::map<std::string, String> found;
    std::string unnamed;
    for (const String& argument : own_arguments(conf)) {
        const std::string text = to_std(argument);
        const size_t end = text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
        if (end != 0 && end != std::string::npos && std::isspace(uint8_t(text[end])))
            found[text.substr(0, end)] = cp_unquote(text.substr(end).c_str());
        else if (!text.empty())
            unnamed += (unnamed.empty() ? "" : " ") + to_std(cp_unquote(argument));
    }
    if (!unnamed.empty())
        found[first] = unnamed.c_str();
    return found;
}

} // namespace

void BaseElement::make_live(const char* keyword, const char* usual, Place place,
                            std::function<void()> then) {
    live_.push_back(
        {keyword, usual, place, readers_.size() - 1, writers_.size() - 1, std::move(then)});
    if (live_.size() == 1)
        accept("config",
               [this](const String& text, ErrorHandler* errh) { return reconfigure(text, errh); });
}

int BaseElement::reconfigure(const String& text, ErrorHandler* errh) {
    const char* first = live_[0].place == Place::first ? live_[0].keyword : "what has no keyword";
    auto before = arguments_in(configuration(), first), after = arguments_in(text, first);

    std::vector<std::pair<const Live*, String>> changes;
    for (const Live& live : live_) {
        const String old = before[live.keyword], wanted = after[live.keyword];
        if (wanted.empty() && !old.empty() && !live.usual)
            return errh->error("give %s; leaving it out takes a hot swap", live.keyword);
        if (!(wanted == old))
            changes.emplace_back(&live, wanted.empty() ? String(live.usual) : wanted);
        before.erase(live.keyword);
        after.erase(live.keyword);
    }
    for (const auto& [one, other] : {std::pair(&before, &after), std::pair(&after, &before)})
        for (const auto& [keyword, value] : *one)
            if (!other->count(keyword) || !(other->at(keyword) == value))
                return errh->error("%s cannot change while the graph runs; use a hot swap",
                                   keyword.c_str());

    // All or nothing: each change is left holding the value that it has replaced.
    for (size_t done = 0; done < changes.size(); ++done) {
        auto& [live, value] = changes[done];
        const String wanted = std::exchange(value, readers_[live->reader]().c_str());
        if (writers_[live->writer](wanted, errh) >= 0)
            continue;
        while (done-- > 0)
            writers_[changes[done].first->writer](changes[done].second, errh);
        return -1;
    }
    for (const auto& change : changes)
        if (change.first->then)
            change.first->then();
    router()->set_econfiguration(eindex(), text);
    return 0;
}

} // namespace surelink
