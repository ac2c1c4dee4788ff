#include <click/config.h>

#include "elements/api/element.hh"

#include "elements/api/layer.hh"
#include "elements/api/randomness.hh"
#include "elements/runtime/attachment.hh"
#include "elements/runtime/swap_order.hh"

#include <cctype>
#include <cerrno>
#include <fcntl.h>
#include <sstream>
#include <sys/prctl.h>

namespace surelink {

bool read_rate(const char* keyword, const String& text, Rate& out, ErrorHandler* errh) {
    if (text.empty())
        return true;
    const std::optional<Rate> rate = Rate::parse(to_std(text));
    if (rate)
        out = *rate;
    else
        errh->error("%s must be a rate with a unit, such as 10Mbps, from 1kbps to 100Gbps",
                    keyword);
    return rate.has_value();
}

Vector<String> own_arguments(const Vector<String>& conf) {
    Vector<String> own;
    std::vector<std::string> rule{"SKIP"};
    for (const String& argument : conf) {
        const std::string text = to_std(argument),
                          name = text.substr(0, text.find_first_of(" \t\n"));
        const auto named = std::find_if(rule.begin() + 1, rule.end(), [&](const std::string& word) {
            return word.substr(0, word.find('=')) == name;
        });
        if (rule.size() == 1 && (name == "TAKE" || name == "SKIP"))
            rule = words_of(argument);
        else if (rule[0] == "SKIP" && named == rule.end())
            own.push_back(argument);
        else if (rule[0] == "TAKE" && named != rule.end())
            own.push_back((named->substr(named->find('=') + 1) + text.substr(name.size())).c_str());
    }
    return own;
}

int check_lane(unsigned lane, unsigned lanes, ErrorHandler* errh) {
    return lanes >= 1 && lanes <= 64 && lane < lanes
               ? 0
               : errh->error("LANES must be from 1 to 64, and LANE from 0 to one less");
}

void forbid_core_dumps() {
    prctl(PR_SET_DUMPABLE, 0);
}

bool read_key_file(const char* keyword, const String& path, Key& out, ErrorHandler* errh) {
    if (path.empty())
        return true;
    forbid_core_dumps();
    // The messages leave the path out: a common mistake is to give the key itself.
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    Secret<256> buffer;
    const ssize_t size = file ? read(file.get(), buffer.data(), buffer.size()) : -1;
    if (size < 0) {
        errh->error("%s: %s", keyword, strerror(errno));
        return false;
    }
    ByteView text = ByteView(buffer).first(size);
    while (!text.empty() && std::isspace(text[0]))
        text = text.from(1);
    while (!text.empty() && std::isspace(text[text.size() - 1]))
        text = text.first(text.size() - 1);
    if (from_base64(text, out))
        return true;
    errh->error("%s must hold one key, as written by surelink genkey", keyword);
    return false;
}

std::optional<Time> parse_instant(const std::string& text) {
    char* end = nullptr;
    const double seconds = strtod(text.c_str(), &end);
    if (*end || !(seconds >= 0 && seconds <= to_seconds(Clock::now().time_since_epoch() + 60s)))
        return std::nullopt;
    return Time(from_seconds(seconds));
}

std::vector<std::string> words_of(const String& text) {
    std::istringstream stream(to_std(text));
    std::vector<std::string> words;
    for (std::string word; stream >> word;)
        words.push_back(word);
    return words;
}

BaseElement::~BaseElement() {
    release_attachments(router());
    SwapOrder::swap_ends(); // if it is the old graph that goes
}

void* BaseElement::cast(const char* name) {
    for (const char* mark : marks_)
        if (strcmp(name, mark) == 0)
            return this;
    return strcmp(name, Layer::kName) == 0 ? dynamic_cast<Layer*>(this) : Element::cast(name);
}

Lane& BaseElement::find_lane() {
    if (!lane_)
        lane_ = &Lane::of(this);
    return *lane_;
}

void BaseElement::push_in_lane(int port, Packet* packet) {
    Lane& own = find_lane();
    if (own.foreign()) {
        if (!own.push_later(this, port, packet)) {
            packet->kill();
            own.note_overflow(this);
        }
    } else if (const Lane::Lock lock{&own, kPushPatience}) {
        on_push(port, PacketPtr(packet));
    } else if (!own.push_later(this, port, packet)) {
        const Lane::Lock however_long(&own);
        on_push(port, PacketPtr(packet));
    }
}

void BaseElement::call_in_lane(std::function<void()> call) {
    if (lane() && lane()->foreign())
        return lane()->call_later(std::move(call));
    const Lane::Lock lock(lane());
    call();
}

bool BaseElement::run_task(Task*) {
    const Lane::Lock lock(lane());
    on_task();
    return true;
}

void BaseElement::run_timer(Timer* timer) {
    if (const Lane::Lock lock{lane(), kPullPatience})
        clock_->run();
    else
        timer->schedule_after(to_timestamp(1us));
}

void BaseElement::selected(int fd, int) {
    const bool for_messages = lane() && lane()->is_alarm(fd); // which locking delivers
    const Lane::Lock lock(lane());
    if (clock_ && fd == clock_->descriptor())
        clock_->run();
    else if (!for_messages)
        on_readable(fd);
}

int BaseElement::join_clock(ErrorHandler* errh, Clock::Alarm* alarm) {
    if (lane()) {
        router()->set_home_thread_id(this, lane()->thread());
        lane()->wake_through(this);
    }
    clock_ = Clock::of(this, home_thread_number());
    if (clock_ && lane())
        lane()->yield_when([clock = clock_.get()] { return clock->due(Clock::now()); });
    if (clock_ && alarm)
        clock_->add(alarm);
    return clock_ ? 0 : errh->error("cannot create a timer: %s", strerror(errno));
}

void BaseElement::count_drop(Drop reason, uint64_t n) {
    auto drop = std::find_if(drops_.begin(), drops_.end(),
                             [reason](const DropCount& one) { return one.reason >= reason; });
    if (drop == drops_.end() || drop->reason != reason)
        drop = drops_.insert(drop, {reason});
    drop->count += n;
    drop->last = Clock::recent();
}

void BaseElement::reject(PacketPtr packet, Drop reason, int port) {
    count_drop(reason);
    push_if_wanted(port, std::move(packet));
}

// A handler gets its function's index, not its address. Click then shares one handler among all
// elements of a class; otherwise its search for such a one makes a hub's start quadratic.
void BaseElement::add_reader(const char* name, std::function<std::string()> read, uint32_t flags) {
    const auto call = [](Element* element, void* index) {
        auto* self = static_cast<BaseElement*>(element);
        const Lane::Lock lock(self->lane(), kHandlerPatience);
        const std::string text = !lock ? "" : self->readers_[reinterpret_cast<size_t>(index)]();
        return String(text.data(), static_cast<int>(text.size()));
    };
    add_read_handler(name, +call, static_cast<int>(readers_.size()), flags);
    readers_.push_back(std::move(read));
}

void BaseElement::accept(const char* name, Writer write, uint32_t flags) {
    const auto call = [](const String& value, Element* element, void* index, ErrorHandler* errh) {
        auto* self = static_cast<BaseElement*>(element);
        const Lane::Lock lock(self->lane(), kHandlerPatience);
        return lock ? self->writers_[reinterpret_cast<size_t>(index)](value, errh)
                    : errh->error("the element is busy");
    };
    add_write_handler(name, +call, static_cast<int>(writers_.size()), flags);
    writers_.push_back(std::move(write));
}

void BaseElement::keep_in_swaps() {
    writers_.back() = [this, write = writers_.back(), index = kept_.size()](const String& text,
                                                                            ErrorHandler* errh) {
        Setting& setting = kept_[index];
        if (!setting.written)
            setting.configured = readers_[setting.reader]();
        const int result = write(text, errh);
        if (result >= 0)
            setting.written = text;
        return result;
    };
    kept_.push_back({readers_.size() - 1, writers_.size() - 1});
}

// What came from a seed stays in its simulation.
bool BaseElement::may_inherit(Element* old) {
    SwapOrder::swap_begins();
    return old && (!is_seeded(old) || is_seeded(this));
}

void BaseElement::take_settings(const BaseElement& old) {
    for (size_t i = 0; i < std::min(kept_.size(), old.kept_.size()); ++i)
        if (old.kept_[i].written && old.kept_[i].configured == readers_[kept_[i].reader]())
            writers_[kept_[i].writer](*old.kept_[i].written, ErrorHandler::default_handler());
}

void BaseElement::expose_counters(const std::function<void()>& reset_more) {
    expose("count", [this] { return count_; });
    expose("drops", [this] {
        uint64_t total = 0;
        for (const DropCount& drop : drops_)
            total += drop.count;
        return total;
    });
    expose("drop_details", [this] { return drop_details(); });
    const auto reset = [this, reset_more](const String&, ErrorHandler*) {
        count_ = 0;
        drops_.clear();
        if (reset_more)
            reset_more();
        return 0;
    };
    accept("reset", reset, Handler::f_button);
    accept("reset_counts", reset, Handler::f_button | Handler::f_uncommon);
}

std::string BaseElement::drop_details() const {
    std::string text;
    for (const DropCount& drop : drops_)
        if (drop.count)
            text += std::string(name_of(drop.reason)) + " " + text_of(drop.count) + " " +
                    text_of(age_of(drop.last)) + "\n";
    return text;
}

std::optional<Duration> BaseElement::age_of(const std::optional<Time>& time) {
    if (!time)
        return std::nullopt;
    return std::max(Clock::now() - *time, Duration::zero());
}

} // namespace surelink
