// Algorithm 1 of Byrenheid, Rossberg, Schaefer and Dorn, "Covert-channel-resistant Congestion
// Control for Traffic Normalization in Uncontrolled Networks": watch for about a round trip, then
// add a step if nothing was lost, or else take away the share that was.
//
// The paper runs it at the receiver, which sends back a rate. Here the receiver sends back counts,
// and the same decisions are made half a round trip later, when that rate would have arrived. A
// departure time does the work of its round numbers. As in its experiments, the step is the minimum.
#include "core/congestion/controller.hh"

#include <algorithm>

namespace surelink {
namespace {

class LossController : public Controller {
  public:
    double on_sample(const Sample& sample, const Sending& sending) override {
        sent_ += sample.sent;
        lost_ += sample.lost + static_cast<double>(sample.marked); // as RFC 3168 asks
        if (updating_ && sample.sent_at >= std::max(sending.rate_since, decided_at_)) {
            updating_ = false;
            may_raise_ = may_lower_ = true;
            const double round = to_seconds(sample.now - decided_at_);
            observation_ =
                std::max(kLeastObservation, observation_ * kWeight + (1 - kWeight) * round);
            observed_rate_ = sending.rate;
            sent_ = lost_ = 0;
            return sending.rate;
        }
        if (observed_rate_ == 0)
            observed_rate_ = sending.rate;
        if (sent_ < std::max(1.0, observation_ * observed_rate_ / sending.cell_bits))
            return sending.rate;

        // While a raise is on its way, loss among the cells before it can still overturn it.
        const double loss = std::clamp(lost_ / sent_, 0.0, 1.0);
        if (loss == 0 ? !may_raise_ : !may_lower_)
            return sending.rate;
        may_raise_ = false;
        may_lower_ = loss == 0;
        updating_ = true;
        decided_at_ = sample.now;
        return loss == 0 ? observed_rate_ + sending.min_rate : observed_rate_ * (1 - loss);
    }

  private:
    static constexpr double kLeastObservation = 0.040; // O_min, in seconds
    static constexpr double kWeight = 1.0 / 8;         // w

    double observation_ = kLeastObservation;
    double observed_rate_ = 0;
    double sent_ = 0, lost_ = 0;
    Time decided_at_;
    bool updating_ = false, may_raise_ = true, may_lower_ = true;
};

const RegisterController<LossController> registration("loss");

} // namespace
} // namespace surelink
