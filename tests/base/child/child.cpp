// The other process of process_test.cpp. Its first argument says what it does.

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <span>
#include <thread>

#include "base/system.h"
#include "base/system_process.h"

namespace {

std::string answer(std::string_view request) {
  std::cout << "noise" << std::endl;
  if (request == "exit") std::_Exit(7);
  if (request == "crash") *static_cast<volatile int*>(nullptr) = 0;  // NOLINT
  if (request == "hang") std::this_thread::sleep_for(std::chrono::minutes(1));
  if (request.starts_with('$'))
    return tenon::environment_variable(std::string(request.substr(1)).c_str()).value_or("unset");
  return {request.rbegin(), request.rend()};
}

}  // namespace

int main(int argc, char** argv) {
  if (std::string_view(argv[1]) == "serve") tenon::answer_requests(answer);
  for (const char* argument : std::span(argv, argc).subspan(2)) std::cout << '<' << argument << ">\n";
}
