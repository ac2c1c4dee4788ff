#include <click/confparse.hh>

#include "text.hh"

using driver::to_click;
using driver::view;

String cp_uncomment(const String& text) {
    return to_click(driver::uncomment(view(text)));
}

String cp_unquote(const String& text) {
    return to_click(driver::unquote(view(text)));
}

void cp_argvec(const String& text, Vector<String>& arguments) {
    for (const std::string& argument : driver::split_arguments(view(text)))
        arguments.push_back(to_click(argument));
}

void cp_spacevec(const String& text, Vector<String>& words) {
    for (auto next = driver::split_word(view(text)); !next.first.empty();
         next = driver::split_word(next.second))
        words.push_back(to_click(next.first));
}
