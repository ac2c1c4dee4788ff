// Click's home for click_chatter().
#pragma once

#include <click/error.hh>
