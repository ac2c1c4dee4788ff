// Matches arguments to the keywords and positions that an element reads.
#include <click/args.hh>

#include "text.hh"

#include <algorithm>

using namespace driver;

namespace {

bool is_keyword(std::string_view word) {
    const auto allowed = [](char c) {
        return is_word_char(c) || c == '.' || c == ':' || c == '?' || c == '!';
    };
    return std::all_of(word.begin(), word.end(), allowed) &&
           std::any_of(word.begin(), word.end(), [](char c) { return is_letter(c) || c == '_'; });
}

} // namespace

Args::Args(const Vector<String>& conf, const Element* context, ErrorHandler* errh)
    : ArgContext(context), _errh(errh ? errh : ErrorHandler::silent_handler()) {
    for (const String& text : conf)
        append(text);
}

Args& Args::bind(Vector<String>& conf) {
    _bound = &conf;
    _arguments.clear();
    for (const String& text : conf)
        append(text);
    return *this;
}

Args& Args::push_back_args(const String& text) {
    for (const std::string& argument : split_arguments(view(text)))
        append(to_click(argument));
    return *this;
}

void Args::append(const String& text) {
    const auto [word, rest] = split_word(view(text));
    if (is_keyword(word) && !rest.empty())
        _arguments.push_back({text, to_click(word), to_click(rest)});
    else
        _arguments.push_back({text, String(), text});
}

std::vector<String> Args::take_keyword(const char* keyword) {
    std::vector<String> values;
    for (Argument& argument : _arguments) {
        if (!argument.read && view(argument.keyword) == keyword) {
            argument.read = true;
            values.push_back(argument.value);
        }
    }
    return values;
}

std::optional<String> Args::take(const char* keyword, int flags) {
    std::optional<String> value;
    // Positions end at the first keyword, and a keyword overrides a position.
    for (Argument& argument : _arguments) {
        if (!(flags & positional) || !argument.keyword.empty())
            break;
        if (!argument.read) {
            argument.read = true;
            value = argument.value;
            break;
        }
    }
    if (const std::vector<String> named = take_keyword(keyword); !named.empty())
        value = named.back();

    if (!value && (flags & mandatory))
        reject(keyword, "required argument missing");
    return value && value->empty() ? std::nullopt : value;
}

void Args::reject(const char* keyword, const std::string& reason) {
    _errh->error("%s: %s", keyword, reason.c_str());
    _good = false;
    _last_read = false;
}

int Args::execute() {
    if (_good)
        for (const auto& store : _stores)
            store();
    _stores.clear();
    return _good ? 0 : -EINVAL;
}

int Args::consume() {
    const auto was_read = [](const Argument& argument) { return argument.read; };
    _arguments.erase(std::remove_if(_arguments.begin(), _arguments.end(), was_read),
                     _arguments.end());
    if (_bound) {
        _bound->clear();
        for (const Argument& argument : _arguments)
            _bound->push_back(argument.text);
    }
    return execute();
}

int Args::complete() {
    const std::string hint = context() ? context()->unknown_keyword_hint() : "";
    bool surplus = false;
    for (const Argument& argument : _arguments) {
        if (!argument.read && argument.keyword.empty())
            surplus = true;
        else if (!argument.read)
            reject(argument.keyword.c_str(), "unknown argument" + hint);
    }
    if (surplus) {
        _errh->error("too many arguments");
        _good = false;
    }
    return execute();
}
