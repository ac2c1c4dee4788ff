#include <click/config.h>

#include "elements/api/understudy.hh"

#include <click/router.hh>
#include <click/task.hh>

#include "elements/runtime/late_frees.hh"
#include "elements/runtime/short_sleeps.hh"

#include <condition_variable>
#include <future>
#include <poll.h>
#include <sys/eventfd.h>
#include <thread>

namespace surelink {
namespace {

// One for the process, which never ends: Click keeps a pool of packets for every thread there has been.
class Worker {
  public:
    std::future<void> start(std::function<void()> job) {
        const std::lock_guard guard(mutex_);
        job_ = std::packaged_task<void()>(std::move(job));
        given_.notify_one();
        return job_.get_future();
    }

  private:
    std::packaged_task<void()> next() {
        std::unique_lock lock(mutex_);
        given_.wait(lock, [this] { return job_.valid(); });
        return std::move(job_);
    }

    std::mutex mutex_;
    std::condition_variable given_;
    std::packaged_task<void()> job_;
    std::thread thread_{[this] {
        begin_thread("surelink-swap");
        for (;;)
            next()();
    }};
};

} // namespace

int BaseElement::add_select(int fd, int mask) {
    if (mask == SELECT_READ && !std::count(reading_.begin(), reading_.end(), fd))
        reading_.push_back(fd);
    if (!Understudy::here())
        return Element::add_select(fd, mask);
    Understudy::here()->readers_.insert(this);
    Understudy::here()->changed_.emplace(this, fd);
    return 0;
}

int BaseElement::remove_select(int fd, int mask) {
    if (mask & SELECT_READ)
        reading_.erase(std::remove(reading_.begin(), reading_.end(), fd), reading_.end());
    if (!Understudy::here())
        return Element::remove_select(fd, mask);
    Understudy::here()->changed_.emplace(this, fd);
    return 0;
}

void BaseElement::schedule(Task& task) {
    task_seen_ = &task;
    if (Understudy::here())
        Understudy::here()->tasks_[&task] = this;
    else if (!task.scheduled()) // which spares a memory fence
        task.reschedule();
}

bool Understudy::can_serve(Router* router) {
    for (int i = 0; i < router->nelements(); ++i)
        if (Element* element = router->element(i);
            element->ninputs() + element->noutputs() != 0 && !dynamic_cast<BaseElement*>(element))
            return false;
    return true;
}

Understudy::Understudy(Router* router) : stop_(eventfd(0, EFD_CLOEXEC)) {
    std::set<const Clock*> clocks;
    for (int i = 0; i < router->nelements(); ++i) {
        auto* element = dynamic_cast<BaseElement*>(router->element(i));
        if (!element || !element->clock_)
            continue;
        const Lane::Lock lock(element->lane());
        if (clocks.insert(element->clock_.get()).second) {
            fixed_.emplace_back(element, element->clock_->descriptor());
            if (element->lane())
                fixed_.emplace_back(element, element->lane()->descriptor());
        }
        if (!element->reading_.empty())
            readers_.insert(element);
        if (element->task_seen_) // it may be waiting for its turn
            tasks_[element->task_seen_] = element;
    }
}

int Understudy::serve(Router* router, const std::function<int()>& load,
                      const std::function<void()>& begin, const std::function<void()>& end) {
    Understudy self(router);
    static Worker* worker = nullptr;
    try {
        worker = worker ? worker : new Worker;
    } catch (const std::system_error&) {
        worker = nullptr;
    }
    if (!worker || !self.stop_)
        return load();
    std::promise<void> begun;
    std::future<void> done = worker->start([&] {
        const LateFrees late_frees;
        here_ = &self;
        begin();
        begun.set_value();
        self.run();
        end();
        here_ = nullptr;
    });
    begun.get_future().wait();
    const int result = load();
    eventfd_write(self.stop_.get(), 1);
    done.wait();
    self.hand_back();
    return result;
}

void Understudy::run() {
    std::vector<Selected> selected;
    std::vector<pollfd> polled;
    for (;;) {
        for (const auto& [task, element] : std::exchange(tasks_, {}))
            element->run_task(task);
        selected = fixed_;
        for (BaseElement* element : readers_) {
            const Lane::Lock lock(element->lane());
            for (const int fd : element->reading_)
                selected.emplace_back(element, fd);
        }
        polled.clear();
        for (const Selected& one : selected)
            polled.push_back({one.second, POLLIN, 0});
        polled.push_back({stop_.get(), POLLIN, 0});
        poll(polled.data(), polled.size(), tasks_.empty() ? -1 : 0);
        if (polled.back().revents)
            return;
        for (size_t i = 0; i < selected.size(); ++i)
            if (polled[i].revents)
                selected[i].first->selected(selected[i].second, Element::SELECT_READ);
    }
}

void Understudy::hand_back() {
    const auto is_wanted = [](BaseElement* element, int fd) {
        const Lane::Lock lock(element->lane());
        return std::count(element->reading_.begin(), element->reading_.end(), fd) != 0;
    };
    for (const auto& [element, fd] : changed_)
        is_wanted(element, fd) ? element->Element::add_select(fd, Element::SELECT_READ)
                               : element->Element::remove_select(fd, Element::SELECT_READ);
    for (const auto& entry : tasks_)
        entry.first->reschedule();
}

} // namespace surelink
