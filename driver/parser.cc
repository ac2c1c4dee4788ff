// Parses the Click language by recursive descent, and stops at the first error.
#include "parser.hh"

#include "files.hh"
#include "lexer.hh"
#include "limits.hh"
#include "registry.hh"
#include "reporting.hh"
#include "text.hh"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <set>

namespace driver {
namespace {

using Kind = Lexer::Kind;

/// The names that the statements of one body can see.
struct Scope {
    Body& body;
    const Scope* outer;
    std::map<std::string, int> elements = {};
    std::map<std::string, const ElementClass*> classes = {};
    std::set<std::string> variables = {};
};

/// What all the files of one configuration share.
struct Shared {
    Syntax syntax;
    std::set<std::filesystem::path> libraries;
    size_t ports = 0;        // written or connected so far
    size_t copied_bytes = 0; // by `a, b :: Class(configuration)`
};

/// One mention of an element, as in `[0] name :: Class(configuration) [1]`.
struct Mention {
    std::string place;
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::string name;                   ///< Of the element, or of an anonymous element's class.
    const ElementClass* type = nullptr; ///< Set if this is sure to declare an element.
    bool named = false;                 ///< Has a `::`.
    std::string configuration;
    int element = 0;
};
using Mentions = std::vector<Mention>;

/// The ports that a list of mentions offers on one side; port 0 where it names none.
std::vector<Endpoint> endpoints(const Mentions& mentions, std::vector<int> Mention::*side) {
    std::vector<Endpoint> result;
    for (const Mention& mention : mentions) {
        if ((mention.*side).empty())
            result.push_back({mention.element, 0});
        for (const int port : mention.*side)
            result.push_back({mention.element, port});
    }
    return result;
}

/// At `=>`, a lone element with no ports named offers as many as the other side has.
void spread(const Mentions& mentions, std::vector<int> Mention::*side, std::vector<Endpoint>& ports,
            size_t wanted) {
    if (mentions.size() == 1 && (mentions[0].*side).empty())
        while (ports.size() < wanted)
            ports.push_back({mentions[0].element, static_cast<int>(ports.size())});
}

/// Parses the statements of one file into one scope.
class Parser {
  public:
    Parser(Lexer& lexer, Scope& scope, Shared& shared, int depth)
        : _lexer(lexer), _scope(scope), _shared(shared), _depth(depth) {
        if (depth > limits::nesting)
            lexer.fail("compounds or libraries are nested too deeply");
    }

    void parse_file() {
        statements();
        if (_lexer.kind() != Kind::end)
            _lexer.fail_expecting("a statement");
    }

  private:
    bool in_compound() const { return _scope.outer != nullptr; }
    bool at_arrow() const { return _lexer.at("->") || _lexer.at("=>"); }
    bool at_end_of_body() const {
        return _lexer.kind() == Kind::end || _lexer.at("}") || _lexer.at("||");
    }

    void statements() {
        while (!at_end_of_body()) {
            if (_lexer.accept("elementclass"))
                class_statement();
            else if (_lexer.accept("require"))
                require_statement();
            else if (_lexer.accept("define"))
                define_statement();
            else if (_lexer.at("provide"))
                _lexer.fail(unsupported("'provide'"));
            else if (!_lexer.accept(";"))
                chain();
        }
    }

    // Classes.

    void class_statement() {
        const std::string name = _lexer.take(Kind::word, "a class name");
        if (_scope.elements.count(name))
            _lexer.fail("'" + name + "' is already the name of an element");
        _scope.classes[name] = _lexer.at("{") ? compound() : class_reference();
    }

    const ElementClass* find_class(const std::string& name) {
        for (const Scope* scope = &_scope; scope; scope = scope->outer)
            if (const auto found = scope->classes.find(name); found != scope->classes.end())
                return found->second;
        const ElementFactory factory = find_element_class(name);
        if (!factory)
            return nullptr;
        return _scope.classes[name] =
                   &_shared.syntax.classes.emplace_back(ElementClass{factory, {}});
    }

    const ElementClass* require_class(const std::string& name, const std::string& place) {
        if (const ElementClass* type = find_class(name))
            return type;
        throw ConfigError(place, "unknown element class '" + name + "' (if Click has it, " +
                                     unsupported("it") + ")");
    }

    const ElementClass* class_reference() {
        const std::string place = _lexer.place();
        return require_class(_lexer.take(Kind::word, "an element class"), place);
    }

    const ElementClass* compound() {
        ElementClass type;
        _lexer.expect("{");
        do {
            if (_lexer.at("..."))
                _lexer.fail(unsupported("extending a class with '...'"));
            Scope scope{_shared.syntax.bodies.emplace_back(), &_scope};
            scope.body.outer = &_scope.body;
            Parser(_lexer, scope, _shared, _depth + 1).compound_body();
            type.bodies.push_back(&scope.body);
        } while (_lexer.accept("||"));
        _lexer.expect("}");
        return &_shared.syntax.classes.emplace_back(std::move(type));
    }

    void compound_body() {
        _scope.elements = {{"input", Body::input}, {"output", Body::output}};
        if (_lexer.at_formals() && !_lexer.accept("|")) {
            do
                formal();
            while (_lexer.accept(","));
            _lexer.expect("|");
        }
        statements();
        _scope.body.ninputs = count_ports(&Connection::from, Body::input, "input");
        _scope.body.noutputs = count_ports(&Connection::to, Body::output, "output");
    }

    void formal() {
        Formals& formals = _scope.body.formals;
        const std::string keyword = _lexer.kind() == Kind::word ? _lexer.take(Kind::word, "") : "";
        const std::string variable = _lexer.take(Kind::variable, "a $parameter").substr(1);
        claim_variable(variable, _lexer.place());
        if (formals.rest || (keyword.empty() && !formals.keywords.empty()))
            _lexer.fail("parameters must come in the order: positional, keyword, __REST__");
        if (keyword.empty())
            formals.positional.push_back(variable);
        else if (keyword == "__REST__")
            formals.rest = variable;
        else if (!formals.keywords.emplace(keyword, variable).second)
            _lexer.fail("keyword " + keyword + " is repeated");
    }

    int count_ports(Endpoint Connection::*end, int pseudoelement, const std::string& name) const {
        std::set<int> used;
        for (const Connection& connection : _scope.body.connections)
            if ((connection.*end).element == pseudoelement)
                used.insert((connection.*end).port);
        const int count = static_cast<int>(used.size());
        for (int port = 0; port < count; ++port)
            if (!used.count(port))
                _lexer.fail("compound's " + name + " " + std::to_string(port) + " missing");
        return count;
    }

    // Definitions and requirements.

    void claim_variable(const std::string& name, const std::string& place) {
        if (!_scope.variables.insert(name).second)
            throw ConfigError(place, "parameter '$" + name + "' multiply defined");
    }

    void define_statement() {
        const std::string place = _lexer.place();
        for (const std::string& argument : split_arguments(_lexer.take_configuration())) {
            if (argument.empty())
                continue;
            const auto [word, value] = split_word(argument);
            const std::string name(word.substr(1));
            if (word[0] != '$' || name.empty() ||
                !std::all_of(name.begin(), name.end(), is_word_char))
                throw ConfigError(place, "bad definition: expected '$NAME value'");
            claim_variable(name, place);
            _scope.body.definitions.emplace_back(name, value);
        }
    }

    void require_statement() {
        const std::string place = _lexer.place();
        for (const std::string& argument : split_arguments(_lexer.take_configuration())) {
            const auto [first, rest] = split_word(argument);
            const auto [second, surplus] = split_word(rest);
            const std::string name = unquote(second.empty() ? first : second);
            const std::string_view kind = second.empty() ? "package" : first;
            if (!surplus.empty() || (kind != "package" && kind != "library"))
                throw ConfigError(place, "syntax error at requirement");
            if (kind == "library")
                include(name, place);
            else if (!name.empty() && !has_package(name))
                throw ConfigError(place, unsupported("the package '" + name + "'"));
        }
    }

    void include(const std::string& name, const std::string& place) {
        if (in_compound())
            throw ConfigError(place, "a library can be required only at file scope");
        const std::optional<std::string> path = find_library(name, _lexer.filename());
        if (!path)
            throw ConfigError(place, "library '" + name + "' not found in CLICKPATH/conf");
        if (!_shared.libraries.insert(std::filesystem::weakly_canonical(*path)).second)
            return;
        if (_shared.libraries.size() > limits::libraries)
            throw ConfigError(place, "too many libraries");
        const std::optional<std::string> text = read_file(*path);
        if (!text)
            throw ConfigError(place, *path + ": " + std::strerror(errno));
        Lexer lexer(*text, *path);
        Parser(lexer, _scope, _shared, _depth + 1).parse_file();
    }

    // Declarations and connections.

    void chain() {
        Mentions left = mentions(true);
        if (std::any_of(left.begin(), left.end(), [](auto& one) { return !one.inputs.empty(); }))
            _lexer.fail("input ports ignored at start of chain");
        while (at_arrow()) {
            const bool pairwise = _lexer.at("=>");
            _lexer.take(Kind::symbol, "");
            Mentions right = mentions(false);
            connect(left, right, pairwise);
            left = std::move(right);
        }
        if (std::any_of(left.begin(), left.end(), [](auto& one) { return !one.outputs.empty(); }))
            throw ConfigError(left.back().place, "output ports ignored at end of chain");
    }

    Mentions mentions(bool starts_chain) {
        Mentions list;
        do {
            if (list.size() >= limits::elements)
                _lexer.fail("too many elements");
            list.push_back(mention(starts_chain));
        } while (_lexer.accept(","));

        // `a, b :: Class` declares both, but only as a statement of its own.
        const Mention& last = list.back();
        const auto bare = [](const Mention& one) { return one.type == nullptr; };
        if (starts_chain && !at_arrow() && last.named &&
            std::all_of(list.begin(), list.end() - 1, bare)) {
            for (auto one = list.begin(); one != list.end() - 1; ++one) {
                one->named = true;
                one->type = last.type;
                one->configuration = last.configuration;
                charge_bytes(last.configuration.size());
            }
        }
        for (Mention& one : list)
            one.element = resolve(one);
        return list;
    }

    Mention mention(bool starts_chain) {
        Mention result;
        result.inputs = ports();
        result.place = _lexer.place();
        if (_lexer.at("("))
            _lexer.fail(unsupported("element groups"));

        if (_lexer.at("{")) {
            result.type = compound();
        } else if (_lexer.kind() == Kind::word) {
            result.name = _lexer.take(Kind::word, "");
            result.named = _lexer.accept("::");
            if (result.named)
                result.type = _lexer.at("{") ? compound() : class_reference();
            else if (_lexer.at("("))
                result.type = require_class(result.name, result.place);
        } else if (in_compound() && starts_chain && at_arrow()) {
            result.name = "input";
            result.outputs.swap(result.inputs);
            return result;
        } else if (in_compound() && !starts_chain && (_lexer.at(";") || at_end_of_body())) {
            result.name = "output";
        } else {
            _lexer.fail_expecting("an element");
        }
        if (result.type && _lexer.at("("))
            result.configuration = _lexer.take_configuration();
        result.outputs = ports();
        return result;
    }

    std::vector<int> ports() {
        std::vector<int> list;
        if (!_lexer.accept("["))
            return list;
        do {
            if (!list.empty() && _lexer.at("]"))
                _lexer.fail(unsupported("open-ended port lists"));
            const int first = port_number();
            const int last = _lexer.accept("-") ? port_number() : first;
            if (last < first)
                _lexer.fail("this range of ports is empty");
            charge_ports(last - first + 1);
            for (int port = first; port <= last; ++port)
                list.push_back(port);
        } while (_lexer.accept(","));
        _lexer.expect("]");
        return list;
    }

    int port_number() {
        const std::string word = _lexer.take(Kind::word, "a port number");
        const char* end = word.data() + word.size();
        int port = limits::ports;
        if (std::from_chars(word.data(), end, port).ptr != end || port >= limits::ports)
            _lexer.fail("'" + word + "' is not a port number below " +
                        std::to_string(limits::ports));
        return port;
    }

    /// Finds the element that a mention refers to, or declares it.
    int resolve(const Mention& mention) {
        const std::string& name = mention.name;
        const auto known = _scope.elements.find(name);
        if (!mention.type && known != _scope.elements.end())
            return known->second;
        if (mention.named && known != _scope.elements.end())
            throw ConfigError(mention.place, "redeclaration of element '" + name + "'");
        const ElementClass* named_class = find_class(name);
        if (mention.named && named_class)
            throw ConfigError(mention.place, "class '" + name + "' used as element name");
        if (!mention.type && !named_class)
            throw ConfigError(mention.place, "undeclared element '" + name +
                                                 "' (if it is a class of Click's, " +
                                                 unsupported("it") + ")");

        std::vector<Declaration>& declarations = _scope.body.declarations;
        if (declarations.size() >= limits::elements)
            throw ConfigError(mention.place, "too many elements");
        declarations.push_back({mention.named ? checked_name(mention) : unused_name(name),
                                mention.type ? mention.type : named_class, mention.configuration,
                                mention.place});
        return _scope.elements[declarations.back().name] =
                   static_cast<int>(declarations.size()) - 1;
    }

    static const std::string& checked_name(const Mention& mention) {
        for (const std::filesystem::path& part : std::filesystem::path(mention.name))
            if (std::all_of(part.native().begin(), part.native().end(), is_digit))
                throw ConfigError(mention.place,
                                  "element name '" + mention.name + "' has an all-digit component");
        return mention.name;
    }

    /// Click numbers an anonymous element by its position among those of its scope.
    std::string unused_name(const std::string& class_name) const {
        for (size_t number = _scope.body.declarations.size() + 1;; ++number)
            if (std::string name = class_name + "@" + std::to_string(number);
                !_scope.elements.count(name))
                return name;
    }

    void connect(const Mentions& left, const Mentions& right, bool pairwise) {
        std::vector<Endpoint> from = endpoints(left, &Mention::outputs);
        std::vector<Endpoint> to = endpoints(right, &Mention::inputs);
        const std::string& place = right.front().place;
        if (pairwise) {
            spread(left, &Mention::outputs, from, to.size());
            spread(right, &Mention::inputs, to, from.size());
        }
        if (from.size() > 1 && to.size() > 1 && !pairwise)
            throw ConfigError(place, "syntax error: many-to-many connections require '=>'");
        if (from.size() > 1 && to.size() > 1 && from.size() != to.size())
            throw ConfigError(place, "'=>' needs as many outputs as inputs");

        const size_t count = std::max(from.size(), to.size());
        charge_ports(count);
        for (size_t i = 0; i < count; ++i) {
            const Connection connection{from[i % from.size()], to[i % to.size()]};
            if (connection.from.element == Body::output || connection.to.element == Body::input)
                throw ConfigError(place, "'input' has only outputs, and 'output' only inputs");
            if (std::max(connection.from.port, connection.to.port) >= limits::ports)
                throw ConfigError(place, "too many ports");
            _scope.body.connections.push_back(connection);
        }
    }

    // Shorthand multiplies text, so what it makes is counted.

    void charge_ports(size_t count) {
        if ((_shared.ports += count) > limits::connections)
            _lexer.fail("too many connections");
    }

    void charge_bytes(size_t count) {
        if ((_shared.copied_bytes += count) > limits::expanded_bytes)
            _lexer.fail("the configuration is too large");
    }

    Lexer& _lexer;
    Scope& _scope;
    Shared& _shared;
    int _depth;
};

} // namespace

Syntax parse(const std::string& text, const std::string& filename) {
    Shared shared;
    Scope scope{shared.syntax.bodies.emplace_back(), nullptr};
    Lexer lexer(text, filename);
    Parser(lexer, scope, shared, 0).parse_file();
    return std::move(shared.syntax);
}

} // namespace driver
