#include <click/timer.hh>

#include "../handler_call.hh"
#include "../reporting.hh"
#include "../stock_element.hh"
#include "../text.hh"

#include <cstdio>

namespace driver {
namespace {

/// Whether Click would substitute a script variable or a handler's value in `text`.
bool has_substitution(std::string_view text) {
    bool quoted = false;
    for (size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '$')
            return true;
        if (text[at] == '"')
            quoted = !quoted;
        else if (quoted && text[at] == '\\')
            ++at;
        else if (!quoted && text[at] == '\'')
            at = skip_quoted(text, at) - 1;
    }
    return false;
}

/// Script(INSTRUCTION, ...): runs wait, pause, write, writeq, read, print and stop, in order.
class Script : public StockElement {
  public:
    const char* class_name() const override { return "Script"; }
    const char* port_count() const override { return "-/-"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        if (ninputs() > 0 || noutputs() > 0)
            return errh->error("%s", unsupported("scripts with ports").c_str());
        for (const String& text : conf)
            if (!text.empty() && add_instruction(view(text), errh) < 0)
                return -1;
        return 0;
    }

    void add_handlers() override {
        on_write("step", [this](const String& data, ErrorHandler* errh) {
            unsigned count = 1;
            if (const String text = cp_uncomment(data);
                !text.empty() && !IntArg::parse(text, count))
                return errh->error("syntax error");
            step(count);
            return 0;
        });
    }

    int initialize(ErrorHandler*) override {
        _timer.initialize(this);
        // Nothing with an effect may run before the whole graph is ready.
        if (_program.empty() || !blocks(_program.front()))
            _program.push_front({Verb::wait, "", Timestamp(), 1});
        step(0);
        return 0;
    }

    void run_timer(Timer*) override { step(1); }

  protected:
    /// Passes `count` blocking instructions, and runs on to the next one.
    void step(uint64_t count) {
        if (_finished)
            return;
        _steps += count;
        if (std::exchange(_running, true))
            return; // the script has stepped itself
        while (!_program.empty() && execute(_program.front()))
            _program.pop_front();
        _running = false;
        _finished = _program.empty();
        if (_finished)
            at_end();
    }

    virtual void at_end() {}
    bool finished() const { return _finished; }

  private:
    enum class Verb { wait, pause, write, read, print, stop };
    struct Instruction {
        Verb verb;
        std::string text;
        Timestamp delay;
        unsigned steps; ///< Still needed to pass it.
    };

    static bool blocks(const Instruction& instruction) {
        return instruction.verb == Verb::wait || instruction.verb == Verb::pause;
    }

    int add_instruction(std::string_view line, ErrorHandler* errh) {
        static const std::map<std::string_view, Verb> verbs = {
            {"wait", Verb::wait},    {"pause", Verb::pause}, {"write", Verb::write},
            {"writeq", Verb::write}, {"read", Verb::read},   {"print", Verb::print},
            {"stop", Verb::stop},
        };
        const auto [first, text] = split_word(line);
        const std::string word(first);
        const auto verb = verbs.find(word);
        if (verb == verbs.end())
            return errh->error("%s", unsupported("the instruction '" + word + "'").c_str());
        if (has_substitution(text))
            return errh->error("%s", unsupported("'$' substitution in scripts").c_str());
        if (verb->second == Verb::print && starts_with(text, ">"))
            return errh->error("%s", unsupported("printing to a file").c_str());

        Instruction instruction{verb->second, std::string(text), Timestamp(), 1};
        bool good = true;
        if (word == "writeq")
            instruction.text =
                std::string(split_word(text).first) + " " + unquote(split_word(text).second);
        else if (instruction.verb == Verb::wait && text.empty())
            instruction.verb = Verb::pause;
        else if (instruction.verb == Verb::wait)
            good = TimestampArg::parse(to_click(text), instruction.delay);
        else if (instruction.verb == Verb::pause && !text.empty())
            good = IntArg::parse(to_click(text), instruction.steps);
        else if (instruction.verb == Verb::stop)
            good = text.empty();
        if (!good)
            return errh->error("syntax error at '%s'", word.c_str());
        if (_program.empty() || _program.back().verb != Verb::stop) // nothing runs after a stop
            _program.push_back(std::move(instruction));
        return 0;
    }

    /// False if the instruction blocks.
    bool execute(Instruction& instruction) {
        if (blocks(instruction)) {
            const uint64_t taken = std::min<uint64_t>(_steps, instruction.steps);
            _steps -= taken;
            instruction.steps -= taken;
            if (instruction.steps == 0)
                _timer.unschedule();
            else if (instruction.verb == Verb::wait && !_timer.scheduled())
                _timer.schedule_after(instruction.delay);
            return instruction.steps == 0;
        }

        ErrorHandler* errh = ErrorHandler::default_handler();
        const auto [name, data] = split_word(instruction.text);
        if (instruction.verb == Verb::stop) {
            router()->please_stop_driver();
        } else if (instruction.verb == Verb::write) {
            ContextErrors errors(errh, "While calling '" + std::string(name) + "':");
            if (const FoundHandler found = require_handler(*this, name, true, errh); found.handler)
                found.write(to_click(data), &errors);
        } else if (instruction.verb == Verb::read) {
            if (const std::optional<String> value = read(name, data))
                print(stderr, to_click(name) + ":\n" + *value);
        } else if (name.empty() || !(is_letter(name[0]) || name[0] == '@' || name[0] == '_')) {
            print(stdout, to_click(unquote(instruction.text)));
        } else if (const std::optional<String> value = read(name, data)) {
            print(stdout, *value);
        }
        return true;
    }

    std::optional<String> read(std::string_view name, std::string_view parameters) const {
        ErrorHandler* errh = ErrorHandler::default_handler();
        const FoundHandler found = require_handler(*this, name, false, errh);
        if (found.handler && !parameters.empty())
            errh->error("read handler '%s' does not take parameters", std::string(name).c_str());
        else if (found.handler)
            return found.read();
        return std::nullopt;
    }

    static void print(std::FILE* stream, String text) {
        if (!ends_with(view(text), "\n"))
            text += "\n";
        std::fwrite(text.data(), 1, text.length(), stream);
        std::fflush(stream);
    }

    std::deque<Instruction> _program; // what is still to run
    Timer _timer{this};
    uint64_t _steps = 0;
    bool _running = false;
    bool _finished = false;
};

/// DriverManager(INSTRUCTION, ...): a Script that each request to stop steps. The driver stops when
/// it ends.
class DriverManager : public Script {
  public:
    const char* class_name() const override { return "DriverManager"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        const auto manage = [this](uint64_t requests) {
            step(requests);
            return !finished();
        };
        if (!router()->set_stop_manager(manage))
            return errh->error("router has more than one driver script");
        if (conf.empty())
            conf.push_back("pause");
        return Script::configure(conf, errh);
    }

  private:
    void at_end() override { router()->please_stop_driver(); }
};

} // namespace

EXPORT_ELEMENT(Script)
EXPORT_ELEMENT(DriverManager)

} // namespace driver
