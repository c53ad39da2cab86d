#pragma once

// As std::atomic's wait and notify_all, which lose wake-ups in MinGW's library. Each system implements this
// header.

#include <atomic>

namespace tenon {

// It may return early.
void sleep_while_equal(const std::atomic<int>& value, int old);
void wake_sleepers(std::atomic<int>& value);

}  // namespace tenon
