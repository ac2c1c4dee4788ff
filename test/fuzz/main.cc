// FUZZ_TARGET=NAME fuzzer FILE...   Without that variable, it lists the names.
#include "test/fuzz/fuzz.hh"

#include <fstream>
#include <iterator>

using namespace surelink;

namespace {
fuzz::Run chosen = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int*, char***) {
    const char* name = std::getenv("FUZZ_TARGET");
    if (name && fuzz::targets().count(name)) {
        chosen = fuzz::targets()[name];
        return 0;
    }
    for (const auto& [known, run] : fuzz::targets())
        std::puts(known.c_str());
    std::exit(name ? 2 : 0);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    chosen(fuzz::Input({data, size}));
    return 0;
}

#ifndef LIBFUZZER
int main(int argc, char** argv) {
    LLVMFuzzerInitialize(&argc, &argv);
    for (const char* path : Span<char*>(argv + 1, argc - 1)) {
        std::ifstream file(path, std::ios::binary);
        REQUIRE(file.is_open());
        const Bytes bytes(std::istreambuf_iterator<char>(file), {});
        LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    }
    std::printf("replayed %d inputs\n", argc - 1);
}
#endif
