#include <unistd.h>

#include "system_calls.h"

namespace tenon::cli {

// The user's locale has settled the encoding.
void prepare_terminal() {}

bool can_draw_on_stderr() { return isatty(STDERR_FILENO) != 0; }

std::filesystem::path running_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace tenon::cli
