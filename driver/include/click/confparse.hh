// Comments, quotes and commas in configuration strings.
#pragma once

#include <click/string.hh>
#include <click/vector.hh>

/// Replaces comments with spaces, and trims both ends.
String cp_uncomment(const String& text);
/// Also removes one layer of quotes, with their backslash substitutions.
String cp_unquote(const String& text);
/// Appends the comma-separated arguments of `text`, uncommented, to `arguments`.
void cp_argvec(const String& text, Vector<String>& arguments);
/// Appends the space-separated words of `text`, still quoted, to `words`.
void cp_spacevec(const String& text, Vector<String>& words);
