// One end of a path's feedback loop: it reports on the peer's cells, and turns the peer's reports
// into this end's rate.
//
// As with keys, what arrives has no effect on a cell until that cell's cutoff has passed it.
#pragma once

#include "core/congestion/controller.hh"
#include "core/wire/shim.hh"
#include "core/base/fifo.hh"

#include <vector>

namespace surelink {

struct Arrival {
    Shim shim;
    Time time;
    bool marked = false;
    uint8_t overflows = 0; // changes when our socket has dropped datagrams
};

struct RateLimits {
    Rate min, goal;
    size_t packet_size = 0;
    Duration peer_gap{}; // the longest time between the peer's cells, where that is known
    bool ecn = true;     // otherwise marks are forged, and must not move the rate
};

struct FeedbackStatistics {
    uint64_t reported = 0; // of our cells, those that the peer has reported on
    int64_t lost = 0;
    uint64_t marked = 0, outages = 0;
    std::optional<Duration> rtt;
    std::optional<Time> last_report;
    std::optional<Rate> carried{}; // where that has lately been less than the minimum rate
};

class Feedback {
  public:
    // `seed` sets where the counts start, so that the peer can tell one run from the next.
    explicit Feedback(uint64_t seed);

    // Without a controller, this end only reports, and its rate is the goal.
    void set_controller(ControllerFactory factory);

    void handle_arrival(const Arrival& arrival);

    // Promises that no cutoff from now on will be earlier.
    void advance_to(Time cutoff);

    // Takes that promise back as far as `cutoff`, which no arrival so far may be after.
    void retract_to(Time cutoff) { safe_before_ = std::min(safe_before_, cutoff); }

    // The cells from the next on take another way. They start at half the last good rate.
    void restart(Time departure);

    // The cells that were to leave from `since` on may have left up to `length` later. No more delay
    // than that is excused, or a LAN that caused stalls could blind the controller to a queue.
    void note_stall(Time since, Duration length = 1s);

    // The rate from the cell that leaves at `departure` on.
    Rate poll_rate(Time departure, Time cutoff, const RateLimits& limits);

    Shim next_shim(Time departure);

    void reset_counts() {
        statistics_ = {0, 0, 0, 0, statistics_.rtt, statistics_.last_report, statistics_.carried};
    }
    bool has_feedback() const { return baseline_.has_value(); }
    const FeedbackStatistics& statistics() const { return statistics_; }

  private:
    // Our cells from `first` on left at `time`.
    struct Departure {
        uint64_t first;
        Time time;
        Duration stalled{}; // or up to this much later
    };
    // The last report that was used.
    struct Baseline {
        Shim shim;
        Duration delay;
    };

    void apply(const Arrival& arrival);
    bool note_cell(const Arrival& arrival);
    void use_report(const Shim& shim, Time arrival);
    std::optional<Departure> departure_of(uint64_t sequence) const;
    void measure_at_minimum(const Sample& sample);
    void start_over();
    void follow_goal(double goal, Time departure);
    Duration timeout() const;

    Fifo<Arrival> waiting_;
    Time safe_before_;

    // What we report.
    Shim report_;
    Time newest_arrival_;
    bool delay_reported_ = false;
    Duration peer_gap_{};
    uint8_t socket_overflows_ = 0;
    bool overflowed_ = false;

    // What we send, and what has come of it.
    uint64_t next_sequence_, newest_reported_ = 0;
    Fifo<Departure> departures_;
    Duration own_gap_{};
    Duration trusted_delay_{}; // the last, less what a stall may have added
    std::optional<Baseline> baseline_;
    ControllerFactory factory_;
    std::unique_ptr<Controller> controller_;
    RateLimits limits_;
    double wanted_ = 0, rate_ = 0;
    double proved_ = 0; // the rate from before the goal came down
    double good_ = 0;   // the highest lately, as of the last report
    Time rate_since_, last_at_goal_;
    std::optional<Time> restarted_; // and no report has come since

    Sample at_minimum_; // the sum of the samples at that rate
    FeedbackStatistics statistics_;
};

} // namespace surelink
