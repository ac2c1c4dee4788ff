#include "options.hh"

#include <click/args.hh>

#include "reporting.hh"
#include "text.hh"

#include <algorithm>
#include <getopt.h>

namespace driver {

const char* const usage = R"(Usage: surelink-driver [OPTION]... [NAME=value]... [FILE]

Runs a Click graph made of Surelink's elements and a few stock ones, without Click.

  -f, --file FILE           the graph's file; the default is standard input
  -e, --expression TEXT     the graph itself
  -h, --handler ELEMENT.H   print this handler's value at the end; may repeat
  -q, --quit                load the graph, but do not run it
  -u, --unix-socket FILE    serve the ControlSocket protocol at FILE; may repeat
  -R, --allow-reconfigure   add the 'hotconfig' handler, which swaps in a new graph
      --simtime[=SECONDS]   use simulated time, starting at SECONDS (1000000000)
  -v, --version             print the version
      --help                print this text

NAME=value sets the graph's variable $NAME.
)";

namespace {

enum { operand = 1, simtime = 256, help };

constexpr option long_options[] = {
    {"file", required_argument, nullptr, 'f'},
    {"expression", required_argument, nullptr, 'e'},
    {"handler", required_argument, nullptr, 'h'},
    {"quit", no_argument, nullptr, 'q'},
    {"unix-socket", required_argument, nullptr, 'u'},
    {"allow-reconfigure", no_argument, nullptr, 'R'},
    {"simtime", optional_argument, nullptr, simtime},
    {"version", no_argument, nullptr, 'v'},
    {"help", no_argument, nullptr, help},
    {},
};

void set_source(Options& options, std::optional<std::string>& source, const std::string& value) {
    if (options.file || options.expression)
        throw std::invalid_argument("router configuration specified twice");
    source = value;
}

void add_operand(Options& options, const std::string& text) {
    const auto end = std::find_if_not(text.begin(), text.end(), is_word_char);
    if (end == text.begin() || end == text.end() || *end != '=')
        return set_source(options, options.file, text);
    const std::string name(text.begin(), end);
    if (!options.definitions.emplace(name, std::string(end + 1, text.end())).second)
        click_chatter("parameter '%s' multiply defined", name.c_str()); // the first value stands
}

Timestamp simulated_start(const char* text) {
    Timestamp start = Timestamp::make_sec(1'000'000'000);
    if (text && !TimestampArg::parse(text, start))
        throw std::invalid_argument("--simtime takes a time in seconds");
    return start;
}

} // namespace

Options parse_options(int argc, char** argv) {
    Options options;
    for (;;) {
        const std::string current = optind < argc ? argv[optind] : "";
        switch (getopt_long(argc, argv, "-:f:e:h:qu:Rv", long_options, nullptr)) {
        case -1:
            for (int i = optind; i < argc; ++i)
                add_operand(options, argv[i]);
            return options;
        case operand:
            add_operand(options, optarg);
            break;
        case 'f':
            set_source(options, options.file, optarg);
            break;
        case 'e':
            set_source(options, options.expression, optarg);
            break;
        case 'h':
            options.handlers.emplace_back(optarg);
            break;
        case 'q':
            options.quit = true;
            break;
        case 'u':
            options.unix_sockets.emplace_back(optarg);
            break;
        case 'R':
            options.allow_reconfigure = true;
            break;
        case simtime:
            options.simulated_start = simulated_start(optarg);
            break;
        case 'v':
            options.version = true;
            break;
        case help:
            options.help = true;
            break;
        case ':':
            throw std::invalid_argument("option '" + current + "' needs a value");
        default:
            throw std::invalid_argument("unrecognized option '" + current + "' (if Click has it, " +
                                        unsupported("it") + ")");
        }
    }
}

} // namespace driver
