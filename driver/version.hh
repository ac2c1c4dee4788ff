#pragma once

namespace driver {

/// The version of Click whose behaviour this driver follows.
constexpr const char* click_version = "2.1";

} // namespace driver
