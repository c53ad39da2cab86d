#include "release.h"

#include <fmt/core.h>

#include "system_calls.h"
#include "tenon/engine.h"
#include "tenon/version.h"
#include "tenon_release.h"

namespace tenon::cli {

void require_own_library() {
  if (std::string_view(tenon_release()) == TENON_RELEASE) return;
  throw Error(
      ErrorKind::kUnavailable,
      fmt::format("the command {} is Tenon {}, but the library {} is Tenon {}. Install both from one "
                  "release, and keep others out of LD_PRELOAD and LD_LIBRARY_PATH",
                  running_program().string(), TENON_RELEASE, library_path().string(), tenon_release()));
}

}  // namespace tenon::cli
