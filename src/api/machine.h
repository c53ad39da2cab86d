#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "builder/builder.h"
#include "tenon/error.h"

namespace tenon::api {

// The device that an Environment asks for, and, once a build needs it, that device's compiler.
class Machine {
 public:
  explicit Machine(const Environment& environment);

  const std::shared_ptr<backends::Device>& device() const { return device_; }
  const Log& log() const { return log_; }

  // If the choice of device is automatic and the GPU has no compiler, the device becomes the CPU.
  void open_compiler();
  // Needs the compiler to be open.
  builder::Workshop workshop() const { return {device_, *compiler_, log_, cache_dir_, threads_}; }

  // One that gives this device again.
  Environment environment() const;

  // Says what an automatic choice came to, and why.
  void report_choice() const;

 private:
  void fall_back_to_cpu(const Error& cause);

  Environment environment_;
  Log log_;
  int threads_;
  std::filesystem::path cache_dir_;
  bool is_automatic_ = false;
  std::string reason_;
  std::shared_ptr<backends::Device> device_;
  std::unique_ptr<backends::Compiler> compiler_;
};

}  // namespace tenon::api
