#pragma once

#include <cstdlib>
#include <string>

#include "base/system.h"

namespace tenon {

// Sets a variable of the environment while it lives. One that was unset is then empty, which is the same to
// Tenon.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value)
      : name_(name), outer_(environment_variable(name).value_or("")) {
    set(value);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { set(outer_); }

 private:
  void set(const std::string& value) const {
#ifdef _WIN32
    _putenv_s(name_, value.c_str());
#else
    setenv(name_, value.c_str(), 1);
#endif
  }

  const char* name_;
  std::string outer_;
};

}  // namespace tenon
