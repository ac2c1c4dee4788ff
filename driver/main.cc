// surelink-driver: runs Click graphs where Click is not installed. See docs/driver.md.
#include "clock.hh"
#include "files.hh"
#include "handler_call.hh"
#include "options.hh"
#include "reporting.hh"
#include "runner.hh"
#include "version.hh"

#include <cstdlib>

namespace driver {
namespace {

/// Prints what -h asks for, and says whether every handler was there.
bool print_handlers(const Router& router, const std::vector<std::string>& names,
                    ErrorHandler* errh) {
    bool all_found = true;
    for (const std::string& name : names) {
        FoundHandler found;
        if (name.find_first_of("*?[") != std::string::npos)
            errh->error("%s", unsupported("patterns in -h").c_str());
        else
            found = require_handler(*router.root_element(), name, false, errh);
        if (!found.handler) {
            all_found = false;
            continue;
        }
        String value = found.read();
        if (!value.empty() && view(value).back() != '\n' &&
            !(found.handler->flags() & Handler::f_raw))
            value += "\n";
        if (names.size() > 1)
            value = to_click(name) + ":\n" + value + "\n";
        std::fwrite(value.data(), 1, value.length(), stdout);
    }
    return all_found;
}

bool run(const Options& options) {
    ErrorHandler* errh = ErrorHandler::default_handler();
    const std::string file = options.file.value_or("-");
    const std::string filename = options.expression ? "config" : file == "-" ? "<stdin>" : file;
    const std::optional<std::string> text =
        options.expression ? options.expression : read_file(file);
    if (!text) {
        errh->error("%s: %s", filename.c_str(), std::strerror(errno));
        return false;
    }
    if (options.simulated_start)
        start_simulated_time(*options.simulated_start);

    Runner runner(options);
    if (!runner.load(*text, filename, errh))
        return false;
    if (!options.quit && runner.router().nelements() == 0)
        errh->warning("%s: configuration has no elements, exiting", filename.c_str());
    else if (!options.quit)
        runner.run();
    return print_handlers(runner.router(), options.handlers, errh);
}

} // namespace
} // namespace driver

int main(int argc, char** argv) {
    try {
        const driver::Options options = driver::parse_options(argc, argv);
        if (options.help)
            std::fputs(driver::usage, stdout);
        else if (options.version)
            std::printf("surelink-driver " SURELINK_VERSION " (a subset of Click %s)\n",
                        driver::click_version);
        else if (!driver::run(options))
            return EXIT_FAILURE;
        return EXIT_SUCCESS;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "surelink-driver: %s\n", error.what());
        return EXIT_FAILURE;
    }
}
