#include "base/error.h"

#include <filesystem>

namespace tenon {

void broken_invariant(const char* condition, const char* file, int line) {
  throw check_failed("internal error: `{}` does not hold at {}:{}; please report it", condition,
                     std::filesystem::path(file).filename().string(), line);
}

}  // namespace tenon
