// Click's home for click_chatter(), and for the number of its threads.
#pragma once

#include <click/error.hh>

inline unsigned click_max_cpu_ids() {
    return 1;
}
