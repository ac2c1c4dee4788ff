#include "elements/mobility/persist_file.hh"

#include <ctime>
#include <fcntl.h>
#include <fstream>
#include <sys/stat.h>

namespace surelink {
namespace {

struct Entry {
    uint32_t mark;    // zero in a place that is free
    int32_t segments; // that follow; negative if they are lost
    tcp::Summary summary;
};
struct SegmentEntry {
    uint32_t sequence, timestamp;
    uint16_t size;
    bool fin, promisable;
    Time arrival;
};
static_assert(std::is_trivially_copyable_v<Entry>);
constexpr uint32_t kVersion = 1, kMark = 0x53500000 | kVersion << 12 | sizeof(Entry);

template <class T>
bool read(std::istream& in, T& value) {
    return bool(in.read(reinterpret_cast<char*>(&value), sizeof value));
}

template <class T>
void write(std::ostream& out, const T& value) {
    out.write(reinterpret_cast<const char*>(&value), sizeof value);
}

std::optional<std::vector<tcp::Held>> read_segments(std::istream& in, int32_t count) {
    std::vector<tcp::Held> all;
    for (SegmentEntry entry{}; int32_t(all.size()) < count && read(in, entry);) {
        Bytes data(entry.size);
        in.read(reinterpret_cast<char*>(data.data()), entry.size);
        all.push_back({entry.sequence, std::move(data), entry.fin, entry.promisable,
                       entry.timestamp, entry.arrival});
    }
    return in && count >= 0 ? std::optional(std::move(all)) : std::nullopt;
}

} // namespace

std::optional<std::vector<PersistFile::Left>> PersistFile::open(const std::string& path,
                                                                Duration limit) {
    Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    struct stat status {};
    if (!file || fstat(file.get(), &status) < 0)
        return std::nullopt;
    const bool fresh = std::chrono::seconds(std::time(nullptr) - status.st_mtime) <= limit;
    std::vector<Left> found;
    std::ifstream in(S_ISREG(status.st_mode) ? path : "", std::ios::binary);
    for (Entry entry{}; read(in, entry) && (entry.mark == kMark || entry.mark == 0);)
        if (entry.mark == kMark) {
            auto segments = read_segments(in, entry.segments);
            found.push_back({entry.summary, fresh ? std::move(segments) : std::nullopt});
        }
    if (ftruncate(file.get(), 0) < 0)
        return std::nullopt;
    path_ = path;
    file_ = std::move(file);
    return found;
}

// A write that fails costs only the resets after a kill.
void PersistFile::note_debt(size_t place, const tcp::Summary* summary) const {
    const Entry entry = summary ? Entry{kMark, -1, *summary} : Entry{};
    if (file_)
        std::ignore = pwrite(file_.get(), &entry, sizeof entry, off_t(place * sizeof entry));
}

void PersistFile::close(const tcp::Persistence& table) {
    if (!std::exchange(file_, Descriptor()))
        return;
    const std::string draft = path_ + ".new";
    unlink(draft.c_str());
    if (!Descriptor(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)))
        return;
    std::ofstream out(draft, std::ios::binary);
    for (const auto& connection : table.connections()) {
        if (!connection || !connection->is_worth_keeping())
            continue;
        const tcp::HeldSegments* segments = connection->segments();
        write(out, Entry{kMark, segments ? int32_t(segments->end() - segments->begin()) : -1,
                         connection->summary()});
        if (!segments)
            continue;
        for (const tcp::Held& held : *segments) {
            write(out, SegmentEntry{held.sequence, held.timestamp, uint16_t(held.data.size()),
                                    held.fin, held.promisable, held.arrival});
            out.write(reinterpret_cast<const char*>(held.data.data()), ptrdiff_t(held.data.size()));
        }
    }
    if (out.flush() && out.tellp() == 0)
        unlink(path_.c_str());
    else if (out)
        rename(draft.c_str(), path_.c_str());
    unlink(draft.c_str());
}

} // namespace surelink
