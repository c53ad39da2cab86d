#pragma once

// What a command asks of the operating system. Each system implements this header in one file.

#include <filesystem>

namespace tenon::cli {

// Makes the terminal, if there is one, show UTF-8 until the process ends.
void prepare_terminal();

// Whether stderr is a terminal that follows ANSI's escape codes.
bool can_draw_on_stderr();

std::filesystem::path running_program();

}  // namespace tenon::cli
