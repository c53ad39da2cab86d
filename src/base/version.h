#pragma once

#include <string_view>

namespace tenon {

std::string_view version_number();

// A hash of the library's sources. Archives and timings hold only between builds that have the same one.
std::string_view build_fingerprint();

}  // namespace tenon
