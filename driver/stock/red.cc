#include <click/router.hh>
#include <click/routervisitor.hh>
#include <click/standard/storage.hh>

#include "../random.hh"
#include "../stock_element.hh"

#include <algorithm>
#include <cmath>

namespace driver {
namespace {

Storage* storage_of(Element* element) {
    return static_cast<Storage*>(element->cast("Storage"));
}

/// Collects the first queue along each branch.
struct NearestQueues : RouterVisitor {
    bool visit(Element* element, bool, int, Element*, int, int) override {
        if (!storage_of(element))
            return true;
        if (std::find(queues.begin(), queues.end(), element) == queues.end())
            queues.push_back(element);
        return false;
    }

    std::vector<Element*> queues;
};

/// RED(MIN_THRESH, MAX_THRESH, MAX_P [, QUEUES, STABILITY, GENTLE]): Floyd and Jacobson's random
/// early detection. The longer its queues are on average, the more packets go to output 1, or are
/// dropped. It watches the queues after it if it is push, and those before it if it is pull.
class RED : public StockElement {
  public:
    const char* class_name() const override { return "RED"; }
    const char* port_count() const override { return PORTS_1_1X2; }
    const char* processing() const override { return PROCESSING_A_AH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        String names;
        if (Args(conf, this, errh)
                .read_mp("MIN_THRESH", _low)
                .read_mp("MAX_THRESH", _high)
                .read_mp("MAX_P", _chance_at_high)
                .read("QUEUES", AnyArg(), names)
                .read("STABILITY", _stability)
                .read("GENTLE", _gentle)
                .complete() < 0)
            return -1;
        if (_low > _high || _high > UINT16_MAX)
            return errh->error("MAX_THRESH is from MIN_THRESH to %d", UINT16_MAX);
        if (!(_chance_at_high >= 0 && _chance_at_high <= 1))
            return errh->error("MAX_P is a probability, from 0 to 1");
        if (_stability > 16)
            return errh->error("STABILITY is at most 16");

        Vector<String> words;
        cp_spacevec(names, words);
        for (const String& word : words) {
            Element* queue = router()->find(word, this);
            if (!queue || !storage_of(queue))
                return errh->error("QUEUES: '%s' is not a Storage element", word.c_str());
            _queues.push_back(queue);
        }
        return 0;
    }

    void add_handlers() override {
        show("drops", _drops);
        on_read("queues", [this] {
            String names;
            for (const Element* queue : _queues)
                names += queue->name() + "\n";
            return names;
        });
    }

    int initialize(ErrorHandler* errh) override {
        if (_queues.empty()) {
            NearestQueues nearest;
            router()->visit(this, output_is_push(0), 0, &nearest);
            _queues = nearest.queues;
        }
        std::transform(_queues.begin(), _queues.end(), std::back_inserter(_storages), storage_of);
        return _queues.empty() ? errh->error("there are no nearby Queues to watch") : 0;
    }

    Packet* simple_action(Packet* packet) override {
        update_average();
        if (!chosen())
            return packet;
        ++_drops;
        checked_output_push(1, packet);
        return nullptr;
    }

    Packet* pull(int) override {
        while (Packet* packet = input(0).pull())
            if (Packet* kept = simple_action(packet))
                return kept;
        return nullptr;
    }

  private:
    /// While the queues are empty, the average falls as if it took one sample in this time.
    static constexpr double idle_sample_seconds = 0.02;

    void update_average() {
        double length = 0;
        for (const Storage* storage : _storages)
            length += storage->size();
        double samples = 1;
        const Timestamp now = length == 0 ? Timestamp::now_steady() : Timestamp();
        if (now && _last_found_empty && _stability > 0)
            samples = (now - _last_found_empty).doubleval() / idle_sample_seconds;
        _last_found_empty = now;
        const double kept = std::pow(1 - std::ldexp(1, -static_cast<int>(_stability)), samples);
        _average = kept * _average + (1 - kept) * length;
    }

    double chance() const {
        if (_average <= _low)
            return 0;
        if (_average <= _high)
            return _chance_at_high * (_average - _low) / (_high - _low);
        if (_gentle && _average < 2.0 * _high)
            return _chance_at_high + (1 - _chance_at_high) * (_average - _high) / _high;
        return 1;
    }

    /// The chance grows with each packet that is spared, which spreads the drops evenly.
    bool chosen() {
        const double base = chance();
        const double draw = random_fraction();
        const bool hit = draw * (1 - _spared * base) < base;
        _spared = hit || base == 0 ? 0 : _spared + 1;
        return hit;
    }

    unsigned _low = 0;
    unsigned _high = 0;
    double _chance_at_high = 0;
    unsigned _stability = 4; // a sample's weight in the average is 2 to the minus this
    bool _gentle = true;
    std::vector<Element*> _queues;
    std::vector<const Storage*> _storages;
    double _average = 0;
    Timestamp _last_found_empty; // zero unless the last packet found the queues empty
    uint64_t _spared = 0;        // packets since the last drop
    uint64_t _drops = 0;
};

} // namespace

EXPORT_ELEMENT(RED)

} // namespace driver
