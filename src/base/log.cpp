#include "base/log.h"

namespace tenon {

void Log::progress(std::string_view stage, int64_t done, int64_t total) const {
  const std::scoped_lock lock(mutex_);
  if (on_progress_) on_progress_(stage, done, total);
}

void Log::write(LogLevel level, std::string_view message) const {
  const std::scoped_lock lock(mutex_);
  if (on_log_) {
    on_log_(level, message);
  } else if (level == LogLevel::kWarning) {
    fmt::print(stderr, "tenon: warning: {}\n", message);
  }
}

}  // namespace tenon
