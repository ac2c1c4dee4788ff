// Finds the earliest of many deadlines in logarithmic time.
#pragma once

#include "core/base/units.hh"

#include <set>
#include <vector>

namespace surelink {

// What an Agenda holds. Its deadline may become later at any time; if it becomes earlier, tell the
// agenda.
class Appointment {
  public:
    virtual ~Appointment() = default;
    virtual Time deadline() const = 0;

  private:
    template <class Item>
    friend class Agenda;
    size_t number_ = 0;
    Time filed_ = kNever;
};

template <class Item>
class Agenda {
  public:
    void add(Item& item) {
        item.number_ = items_.size();
        items_.push_back(&item);
        order_.emplace(item.filed_ = kNever, item.number_);
    }
    const std::vector<Item*>& items() const { return items_; }

    // Returns the item's deadline.
    Time note(Item& item) {
        const Time deadline = item.deadline();
        if (deadline < item.filed_)
            file(item, deadline);
        return deadline;
    }

    // Until the next note().
    void set_aside(Item& item) { file(item, kNever); }

    // Of several with one deadline, the one that was added first. Null if none has any.
    Item* first() {
        while (!order_.empty() && order_.begin()->first != kNever) {
            Item& item = *items_[order_.begin()->second];
            const Time deadline = item.deadline();
            if (deadline == item.filed_)
                return &item;
            file(item, deadline);
        }
        return nullptr;
    }
    Time first_deadline() { return first() ? order_.begin()->first : kNever; }

  private:
    void file(Item& item, Time deadline) {
        auto node = order_.extract({item.filed_, item.number_});
        node.value().first = item.filed_ = deadline;
        order_.insert(std::move(node));
    }

    std::vector<Item*> items_;
    std::set<std::pair<Time, size_t>> order_;
};

} // namespace surelink
