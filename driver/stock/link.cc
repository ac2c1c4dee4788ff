// The stock elements from which a simulated link is made.
#include <click/notifier.hh>
#include <click/task.hh>
#include <click/timer.hh>

#include "../random.hh"
#include "../stock_element.hh"

namespace driver {
namespace {

/// RandomSeed([SEED]): seeds the stock elements' random numbers.
class RandomSeed : public StockElement {
  public:
    const char* class_name() const override { return "RandomSeed"; }
    int configure_phase() const override { return CONFIGURE_PHASE_FIRST; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        unsigned seed = std::random_device()();
        if (Args(conf, this, errh).read_p("SEED", seed).complete() < 0)
            return -1;
        random_engine().seed(seed);
        return 0;
    }
};

/// RandomSample([SAMPLE, DROP]): passes each packet with a probability. The others go to output 1,
/// or are dropped.
class RandomSample : public StockElement {
  public:
    const char* class_name() const override { return "RandomSample"; }
    const char* port_count() const override { return PORTS_1_1X2; }
    const char* processing() const override { return PROCESSING_A_AH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        double sample = 1, drop = 0;
        bool has_sample = false, has_drop = false;
        if (Args(conf, this, errh)
                .read_p("SAMPLE", sample)
                .read_status(has_sample)
                .read("DROP", drop)
                .read_status(has_drop)
                .complete() < 0)
            return -1;
        if (has_sample == has_drop)
            return errh->error("give either SAMPLE or DROP");
        return set_drop(has_drop ? drop : 1 - sample, errh);
    }

    void add_handlers() override {
        show("drops", _drops);
        for (const bool drop : {true, false})
            on_write(drop ? "drop_prob" : "sampling_prob",
                     [this, drop](const String& data, ErrorHandler* errh) {
                         double chance = -1;
                         DefaultArg<double>::parse(cp_uncomment(data), chance);
                         return set_drop(drop ? chance : 1 - chance, errh);
                     });
    }

    Packet* simple_action(Packet* packet) override {
        if (random_fraction() >= _drop)
            return packet;
        ++_drops;
        checked_output_push(1, packet);
        return nullptr;
    }

  private:
    int set_drop(double chance, ErrorHandler* errh) {
        if (!(chance >= 0 && chance <= 1))
            return errh->error("a probability is from 0 to 1");
        _drop = chance;
        return 0;
    }

    double _drop = 0;
    uint64_t _drops = 0;
};

/// SetTimestamp: gives each packet the present time.
class SetTimestamp : public StockElement {
  public:
    const char* class_name() const override { return "SetTimestamp"; }
    const char* port_count() const override { return PORTS_1_1; }

    Packet* simple_action(Packet* packet) override {
        packet->set_timestamp_anno(Timestamp::now());
        return packet;
    }
};

/// DelayUnqueue(DELAY): pulls a packet, and pushes it on when its timestamp is that old.
class DelayUnqueue : public StockElement {
  public:
    const char* class_name() const override { return "DelayUnqueue"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PULL_TO_PUSH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        return Args(conf, this, errh).read_mp("DELAY", _delay).complete();
    }

    void add_handlers() override {
        on_write("delay", [this](const String& data, ErrorHandler* errh) {
            return TimestampArg::parse(cp_uncomment(data), _delay) ? 0
                                                                   : errh->error("syntax error");
        });
    }

    int initialize(ErrorHandler*) override {
        _task.initialize(this, true);
        _timer.initialize(this);
        _signal = Notifier::upstream_empty_signal(this, 0, &_task);
        return 0;
    }

    void cleanup(CleanupStage) override {
        if (_held)
            _held->kill();
    }

    void run_timer(Timer*) override {
        _held->set_timestamp_anno(Timestamp::now());
        output(0).push(std::exchange(_held, nullptr));
        _task.reschedule();
    }

    bool run_task(Task*) override {
        if (_held)
            return false;
        if ((_held = input(0).pull())) {
            const Timestamp stamp = _held->timestamp_anno();
            _timer.schedule_after(stamp ? stamp + _delay - Timestamp::now() : _delay);
        } else if (_signal.active()) {
            _task.reschedule();
        }
        return _held != nullptr;
    }

  private:
    Timestamp _delay;
    Packet* _held = nullptr;
    NotifierSignal _signal = NotifierSignal::idle_signal();
    Task _task{this};
    Timer _timer{this};
};

} // namespace

EXPORT_ELEMENT(RandomSeed)
EXPORT_ELEMENT(RandomSample)
EXPORT_ELEMENT(SetTimestamp)
EXPORT_ELEMENT(DelayUnqueue)

} // namespace driver
