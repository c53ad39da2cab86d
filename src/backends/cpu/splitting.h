#pragma once

#include <vector>

#include "ir/region.h"

namespace tenon::backends::cpu {

// Cuts the loops of a region that has no symbols where a concat or a pad changes its source. Each piece then
// reads its one source with no mask, instead of reading them all and selecting.
std::vector<ir::Region> split_at_seams(const ir::Region& region);

}  // namespace tenon::backends::cpu
