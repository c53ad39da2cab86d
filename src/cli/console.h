#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "tenon/options.h"

namespace tenon::cli {

// With '?' for each control character. Names come from the model file, and must not steer the terminal.
std::string printable(std::string_view text);

// Writes a message, which may have several lines, on stderr.
void print_message(std::string_view prefix, std::string_view message);

// Messages and a progress bar on stderr. The bar is for terminals, and for work that takes a while.
class Console {
 public:
  explicit Console(bool verbose);

  void log(LogLevel level, std::string_view message);
  void show_progress(std::string_view stage, int64_t done, int64_t total);
  void hide_progress();

 private:
  using Clock = std::chrono::steady_clock;

  bool verbose_;
  bool on_terminal_;
  bool bar_visible_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_;
};

}  // namespace tenon::cli
