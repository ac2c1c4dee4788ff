#include <click/config.h>

#include "datacap.hh"

#include <map>

CLICK_DECLS
using namespace surelink;

namespace {

constexpr std::time_t kDay = 86400, kShortestMonth = 28 * kDay, kLongestMonth = 31 * kDay + 3600;

uint64_t parse_bytes(const String& text) {
    static const std::map<std::string, double> kUnits = {{"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12}};
    char* end = nullptr;
    const double number = strtod(text.c_str(), &end);
    const auto unit = kUnits.find(end);
    const double bytes = unit == kUnits.end() ? 0 : number * unit->second;
    return bytes >= 1e6 && bytes <= 1e16 ? std::llround(bytes) : 0;
}

} // namespace

int DataCap::configure(Vector<String>& conf, ErrorHandler* errh) {
    String cap, min_rate;
    Timestamp review = to_timestamp(60s);
    if (Args(conf, this, errh)
                .read_mp("PATHS", names_)
                .read_mp("CAP", cap)
                .read_mp("FILE", path_)
                .read("DAY", day_)
                .read("REVIEW", review)
                .read("MIN_RATE", min_rate)
                .complete() < 0 ||
        !read_rate("MIN_RATE", min_rate, min_rate_, errh))
        return -1;
    allowance_.cap = parse_bytes(cap);
    allowance_.review = to_duration(review);
    if (allowance_.cap == 0)
        return errh->error("CAP must be from 1MB to 10000TB, such as 50GB");
    if (day_ < 1 || day_ > 28)
        return errh->error("DAY must be from 1 to 28");
    if (allowance_.review < 1s || allowance_.review > 1h || allowance_.review % 1s != 0s)
        return errh->error("REVIEW must be whole seconds, from 1s to 3600s");
    return path_.empty() ? errh->error("FILE must name a file") : 0;
}

int DataCap::initialize(ErrorHandler* errh) {
    if (find_paths(names_, min_rate_, errh) < 0)
        return -1;
    for (Path& path : paths_) {
        if (!path.scheduler->meter())
            return errh->error("PATHS: %s needs a SurelinkESP, which counts", path.name.c_str());
        path.limit.receive_floor = path.limit.floor;
        allowance_.floor = Rate(allowance_.floor.bps() + path.limit.floor.bps());
        allowance_.on_demand |= path.scheduler->follows_demand();
        tops_ = Rate(tops_.bps() + path.scheduler->top_rate().bps());
    }
    if (const std::string problem = file_.open(to_std(path_), usage_); !problem.empty())
        return errh->error("FILE %s: %s", path_.c_str(), problem.c_str());
    if (usage_.until == 0 && !Clock::simulated() && !hotswap_element())
        click_chatter("%s: %s is %s, so the count starts at zero", name().c_str(), path_.c_str(),
                      file_.was_damaged() ? "damaged" : "new");
    review(wall_time(clock().origin()));
    short_until_ = file_.was_damaged() ? usage_.until : 0;
    count_ = 0;
    if (attach(errh) < 0)
        return -1;
    start(1s);
    next_review_ = Time(round_up(next_departure().time_since_epoch(), allowance_.review));
    return 0;
}

void DataCap::take_state(Element* old, ErrorHandler*) {
    DataCap* before = inherit<DataCap>(old);
    if (!before || !(path_ == before->path_))
        return;
    before->count_until(kNever);
    before->owns_file_ = false;
    owns_file_ = true;
    std::swap(file_, before->file_);
    usage_ = before->usage_;
    short_until_ = before->short_until_;
    month_ = {};
    review(wall_time(clock().origin()));
    publish(clock().origin());
}

void DataCap::cleanup(CleanupStage) {
    if (!owns_file_)
        return;
    count_until(kNever);
    file_.save_and_wait(usage_);
}

void DataCap::decide(Time instant) {
    owns_file_ = true;
    count_until(instant - lead() - kArrivalGuard);
    const std::time_t now = wall_time(instant);
    if (instant >= next_review_ || now >= month_.end) {
        next_review_ = Time(round_up(instant.time_since_epoch() + 1ns, allowance_.review));
        review(now);
    }
    write_ahead();
}

void DataCap::count_until(Time time) {
    uint64_t metered = 0;
    for (const Path& path : paths_)
        metered += path.scheduler->meter()->total_before(time);
    usage_.bytes += std::max(metered, metered_) - metered_;
    metered_ = std::max(metered, metered_);
}

// Neither a clock that is behind, as after a boot, nor one that leaps ahead and back may lose count.
void DataCap::turn_month(std::time_t now) {
    if (now >= usage_.until) {
        const std::time_t until = Month::around(now, day_).end;
        const bool jumped = usage_.until != 0 && until - usage_.until > kLongestMonth;
        usage_ = {until, 0, jumped ? usage_.until : 0, jumped ? usage_.bytes : 0};
    } else if (now < usage_.left_until && usage_.left_until - now <= kLongestMonth) {
        usage_ = {usage_.left_until, usage_.left_bytes + usage_.bytes};
    }
    // The stored end need not fit this DAY, or this time zone.
    if (month_.end != usage_.until)
        month_ = {
            std::min(Month::around(usage_.until - 1, day_).start, usage_.until - kShortestMonth),
            usage_.until};
}

void DataCap::review(std::time_t now) {
    turn_month(now);
    const std::chrono::seconds left(std::min(month_.end - now, kLongestMonth));
    const double both = allowance_.rate(
        usage_.bytes, left, std::max(left, std::chrono::seconds(month_.end - month_.start)));
    const auto floors = static_cast<double>(allowance_.floor.bps());
    const auto tops = static_cast<double>(tops_.bps());
    const double send = std::min(both / 2, tops), receive = both - send;

    const Rate before = receive_rate_;
    send_rate_ = Rate(std::llround(send));
    receive_rate_ = capped(Rate(std::llround(receive)), kHighestRate);
    count_ += receive_rate_ != before;
    for (Path& path : paths_) {
        const auto floor = static_cast<double>(path.limit.floor.bps());
        const auto top = static_cast<double>(path.scheduler->top_rate().bps());
        const double share = tops > floors ? (top - floor) / (tops - floors) : top / tops;
        const auto part_of = [&](double all) {
            return capped(Rate(std::llround(floor + (all - floors) * share)), kHighestRate);
        };
        path.limit.rate = part_of(send);
        path.limit.receive_rate = part_of(receive);
    }
}

void DataCap::write_ahead() {
    // The count lags by up to two seconds.
    const uint64_t margin = std::max(std::min(allowance_.cap / 1000, 2 * tops_.bytes_in(60s)),
                                     2 * send_rate_.bytes_in(4s));
    const bool covered = saved_.until == usage_.until && saved_.bytes > usage_.bytes + margin / 2;
    Usage ahead = usage_;
    ahead.bytes += margin;
    if ((!covered || file_.error()) && file_.save(ahead))
        saved_ = ahead;
}

const char* DataCap::state() const {
    if (usage_.bytes > allowance_.cap)
        return "over";
    return send_rate_ == tops_ ? "free" : send_rate_ == allowance_.floor ? "least" : "slowed";
}

void DataCap::add_handlers() {
    expose_paths();
    expose("cap", [this] { return allowance_.cap; });
    expose("used", [this] { return usage_.bytes; });
    expose("until", [this] { return usage_.until; });
    expose("send_rate", [this] { return send_rate_; });
    expose("receive_rate", [this] { return receive_rate_; });
    expose("state", [this] { return state(); });
    expose("count_lost", [this] { return short_until_ == usage_.until; });
    expose("file_error", [this] { return file_.error() ? strerror(file_.error()) : ""; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(DataCap)
