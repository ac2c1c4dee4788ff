#include <click/config.h>

#include "ratetimetable.hh"

#include "elements/limits/calendar.hh"

CLICK_DECLS
using namespace surelink;

int RateTimetable::configure(Vector<String>& conf, ErrorHandler* errh) {
    String times, min_rate;
    if (Args(conf, this, errh)
                .read_mp("PATHS", names_)
                .read_mp("TIMES", times)
                .read("MIN_RATE", min_rate)
                .complete() < 0 ||
        !read_rate("MIN_RATE", min_rate, min_rate_, errh))
        return -1;
    table_ = Timetable::parse(to_std(times));
    return table_ ? 0 : errh->error("TIMES must look like \"Mon-Fri 08:00 10Mbps, 18:00 1Mbps\"");
}

int RateTimetable::initialize(ErrorHandler* errh) {
    if (find_paths(names_, min_rate_, errh) < 0 ||
        check_range("TIMES", table_->lowest(), table_->highest(), errh) < 0)
        return -1;
    decide(clock().origin());
    count_ = 0;
    if (attach(errh) < 0)
        return -1;
    start(1s);
    return 0;
}

void RateTimetable::decide(Time instant) {
    const Rate rate = table_->at(minute_of_week(wall_time(instant)));
    count_ += std::exchange(rate_, rate) != rate;
    for (Path& path : paths_)
        path.limit.rate = scaled(rate, path);
}

void RateTimetable::add_handlers() {
    expose_paths();
    expose("rate", [this] { return rate_; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(RateTimetable)
