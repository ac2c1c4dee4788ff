#include "../stock_element.hh"

namespace driver {
namespace {

/// BandwidthShaper(RATE): lets pulls through at no more than RATE on average. Like Click's, it has
/// no notifier, so its puller spins while it holds packets back.
class BandwidthShaper : public StockElement {
  public:
    const char* class_name() const override { return "BandwidthShaper"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PULL; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        return Args(conf, this, errh).read_mp("RATE", BandwidthArg(), _rate).complete();
    }

    Packet* pull(int) override {
        const Timestamp now = Timestamp::now_steady();
        if (!_next_pull)
            _next_pull = now;
        Packet* packet = _rate > 0 && now >= *_next_pull ? input(0).pull() : nullptr;
        if (packet) {
            const int64_t owed = packet->length() * Timestamp::nsec_per_sec + _remainder;
            _next_pull =
                std::max(*_next_pull, now - longest_saving) + Timestamp::make_nsec(owed / _rate);
            _remainder = owed % _rate;
        }
        return packet;
    }

  private:
    /// Time in which nothing was sent may be made up for, up to this much.
    static constexpr Timestamp longest_saving = Timestamp::make_sec(1);

    uint32_t _rate = 0; // bytes a second
    std::optional<Timestamp> _next_pull;
    int64_t _remainder = 0; // of the division by the rate, so that rounding does not add up
};

} // namespace

EXPORT_ELEMENT(BandwidthShaper)

} // namespace driver
