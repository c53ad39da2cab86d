#include "base/version.h"

namespace tenon {

std::string_view version_number() { return TENON_VERSION; }

}  // namespace tenon
