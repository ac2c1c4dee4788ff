// A user's elements, written against the release's elements/common/stack.hh and neighbours.hh.
// Some implement its interfaces for Surelink's elements to find, and some call Surelink's.
#pragma once

#include "core/aggfrag.hh"
#include "core/schedule.hh"
#include "elements/common/element.hh"
#include "elements/common/stack.hh"
#include "elements/limits/limiter.hh"

#include <deque>

CLICK_DECLS

// A queue that notes what its scheduler tells it.
class UserQueue : public surelink::BaseElement, public surelink::RateListener {
  public:
    const char* class_name() const override { return "UserQueue"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PUSH_TO_PULL; }
    void* cast(const char* name) override;
    void add_handlers() override;

    void on_rate(surelink::Rate rate, surelink::Duration slot, surelink::Duration rtt) override;
    surelink::Load load() const override { return load_; }

  private:
    static constexpr size_t kCapacity = 100;

    void on_push(int, surelink::PacketPtr packet) override;
    surelink::PacketPtr on_pull() override;

    std::deque<surelink::PacketPtr> packets_;
    surelink::Load load_;
    surelink::Rate rate_;
    surelink::Duration slot_{};
};

// Makes AGGFRAG payloads of the planned size.
class UserPad : public surelink::BaseElement, public surelink::CellSource {
  public:
    const char* class_name() const override { return "UserPad"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PULL; }
    void* cast(const char* name) override;
    void add_handlers() override;

    size_t fixed_size() const override { return 0; }
    void expect_plans() override { expects_plans_ = true; }
    void prepare(const surelink::CellPlan& plan) override { plan_ = plan; }

  private:
    surelink::PacketPtr on_pull() override;

    surelink::Packer packer_;
    surelink::PacketPtr packet_;
    surelink::CellPlan plan_;
    bool expects_plans_ = false;
};

// Halves the rate, and adds a shim that reports nothing.
class UserControl : public surelink::BaseElement, public surelink::RateControl {
  public:
    const char* class_name() const override { return "UserControl"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PUSH; }
    void* cast(const char* name) override;
    void add_handlers() override;

    int attach_scheduler(ErrorHandler*) override;
    bool controls() const override { return true; }
    surelink::Duration round_trip() const override { return {}; }
    surelink::Rate lowest_rate(surelink::Rate goal) const override;
    surelink::Rate rate_for(const surelink::CellPlan& plan, surelink::Time departure,
                            surelink::Time cutoff, surelink::Rate goal) override;
    void expect_cutoff(surelink::Time) override { expects_cutoff_ = true; }

  private:
    void on_push(int, surelink::PacketPtr cell) override;

    unsigned schedulers_ = 0;
    bool has_shim_ = false, expects_cutoff_ = false;
};

// Says that its path is silent, until `hear` is written.
class UserSensor : public surelink::BaseElement, public surelink::PathSensor {
  public:
    const char* class_name() const override { return "UserSensor"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PUSH; }
    void* cast(const char* name) override;
    void add_handlers() override;

    const surelink::Liveness& liveness() const override { return liveness_; }
    void watch(std::function<void()> on_change) override;

  private:
    void on_push(int, surelink::PacketPtr packet) override { output(0).push(packet.release()); }

    surelink::Liveness liveness_;
    std::vector<std::function<void()>> watchers_;
};

// Passes packets on, and reports on the elements around it.
class UserWatcher : public surelink::BaseElement {
  public:
    const char* class_name() const override { return "UserWatcher"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PUSH; }
    int initialize(ErrorHandler* errh) override;
    void add_handlers() override;

  private:
    void on_push(int, surelink::PacketPtr packet) override;

    Element* sampler_ = nullptr;
    surelink::Downstream<surelink::SaHolder> holder_;
    std::string neighbours_;
    unsigned changes_ = 0;
    uint32_t spi_ = 0;
};

// Fills the slots of a keyed path at 2 Mbit/s, or at less if a RateControl says so.
class UserScheduler : public surelink::BaseElement,
                      private surelink::Clock::Scheduler,
                      private surelink::Turns {
  public:
    const char* class_name() const override { return "UserScheduler"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PULL_TO_PUSH; }
    int configure_phase() const override { return surelink::kIntroductionPhase; }
    int initialize(ErrorHandler* errh) override;

  private:
    surelink::Time next_departure() const override { return schedule_->next_slot(); }
    surelink::Duration lead() const override { return std::chrono::milliseconds(2); }
    surelink::Duration slot() const override { return std::chrono::milliseconds(1); }
    void fill_slot() override;
    void skip_until(surelink::Time time) override { schedule_->skip_until(time); }
    void bring_forward(surelink::Time event) override;
    void take_turn(surelink::Time departure);

    std::optional<surelink::Schedule> schedule_;
    surelink::Time last_departure_;
    surelink::CellPlanner* planner_ = nullptr;
    surelink::RateControl* control_ = nullptr;
    surelink::CellSampler* sampler_ = nullptr;
    surelink::CellSource* source_ = nullptr;
    std::vector<surelink::RateListener*> listeners_;
};

// UserLimiter(PATHS) holds those paths to the rate that was last written to `rate`.
class UserLimiter : public surelink::Limiter {
  public:
    const char* class_name() const override { return "UserLimiter"; }
    const char* port_count() const override { return "0/0"; }
    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void add_handlers() override;

  private:
    void decide(surelink::Time instant) override;

    String names_;
    surelink::Rate rate_;
};

CLICK_ENDDECLS
