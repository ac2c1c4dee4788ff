// A congestion controller: each round trip it adds the minimum rate, and on loss it halves.
#include <click/config.h>

#include "core/congestion/controller.hh"

namespace {

using namespace surelink;

class Aimd : public Controller {
  public:
    double on_sample(const Sample& sample, const Sending& sending) override {
        if (sample.sent_at < sending.rate_since)
            return sending.rate; // these cells left before the last change
        return sample.lost > 0 ? sending.rate / 2 : sending.rate + sending.min_rate;
    }
};

const RegisterController<Aimd> registration("aimd");

} // namespace

ELEMENT_PROVIDES(aimd)
