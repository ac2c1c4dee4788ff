// A congestion controller that takes up to 5% of loss for the link's own, and backs off beyond that.
#include "core/congestion/controller.hh"

using namespace surelink;

class Tolerant : public Controller {
    double on_sample(const Sample& sample, const Sending& sending) override {
        sent_ += sample.sent_at < sending.rate_since ? 0 : sample.sent; // older cells do not count
        lost_ += sample.sent_at < sending.rate_since ? 0 : sample.lost;
        if (sent_ < 20)
            return sending.rate;
        const bool congested = lost_ > 0.05 * sent_ + 1;
        sent_ = lost_ = 0;
        return congested ? sending.rate * 0.9 : sending.rate + sending.min_rate;
    }

    double sent_ = 0, lost_ = 0;
};

static const RegisterController<Tolerant> registration("tolerant");
