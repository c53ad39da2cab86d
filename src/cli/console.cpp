#include "console.h"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>

#include "syntax.h"
#include "system_calls.h"

namespace tenon::cli {
namespace {

constexpr std::chrono::milliseconds kFirstDraw(500);
constexpr std::chrono::milliseconds kRedraw(50);
constexpr int64_t kBarWidth = 30;
constexpr std::string_view kEraseLine = "\r\x1b[K";

}  // namespace

std::string printable(std::string_view text) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  std::string result(text);
  std::ranges::replace_if(result, is_control, '?');
  return result;
}

void print_message(std::string_view prefix, std::string_view message) {
  std::string text = fmt::format("tenon: {}", prefix);
  for (const std::string_view line : split(message, "\n")) text += printable(line) + '\n';
  std::cerr << text;
}

Console::Console(bool verbose)
    : verbose_(verbose), on_terminal_(can_draw_on_stderr()), next_draw_(start_ + kFirstDraw) {}

void Console::log(LogLevel level, std::string_view message) {
  if (level == LogLevel::kDebug && !verbose_) return;
  hide_progress();
  print_message(level == LogLevel::kWarning ? "warning: " : "", message);
}

void Console::show_progress(std::string_view stage, int64_t done, int64_t total) {
  const Clock::time_point now = Clock::now();
  if (!on_terminal_ || now < next_draw_) return;
  next_draw_ = now + kRedraw;
  const int64_t filled = total > 0 ? std::clamp<int64_t>(kBarWidth * done / total, 0, kBarWidth) : 0;
  std::cerr << fmt::format("{}{:<20.20} [{:<{}}] {}{}  {:.0f} s", kEraseLine, stage, std::string(filled, '#'),
                           kBarWidth, done, total > 0 ? fmt::format("/{}", total) : "",
                           std::chrono::duration<double>(now - start_).count());
  bar_visible_ = true;
}

void Console::hide_progress() {
  if (bar_visible_) std::cerr << kEraseLine;
  bar_visible_ = false;
}

}  // namespace tenon::cli
