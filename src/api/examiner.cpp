#include "api/examiner.h"

#include "api/boundary.h"
#include "api/small_engine.h"
#include "backends/cuda/nvidia_library.h"
#include "base/archive.h"
#include "base/helper.h"
#include "tenon/version.h"

namespace tenon::api {
namespace {

struct Greeting {
  TENON_FIELDS()
};

struct ProbeQuestion {
  LibraryKind kind = LibraryKind::kDriver;
  std::string library;
  TENON_FIELDS(kind, library)
};

struct EngineQuestion {
  std::string device, driver, cache_dir;
  TENON_FIELDS(device, driver, cache_dir)
};

struct EngineAnswer {
  std::optional<ErrorKind> failure;
  std::string message;
  TENON_FIELDS(failure, message)
};

using Question = std::variant<Greeting, ProbeQuestion, EngineQuestion>;

template <class Value>
std::string message_of(const Value& value) {
  return std::string(to_archive(value).structure.text());
}

template <class Answer>
Answer ask_helper(const Question& question, const std::filesystem::path& nvrtc, double seconds) {
  const Command helper = helper_command(kExaminingJob, {"TENON_NVRTC=" + nvrtc.string()});
  return from_archive<Answer>({Bytes(ask_once(helper, message_of(question), seconds))});
}

void probe_tenon(const SharedLibrary& library, Probe& probe) {
  const decltype(&tenon_release) release = backends::cuda::Symbol(library, "tenon_release");
  probe.version = release();
}

Probe answer_to(const ProbeQuestion& question) {
  Probe probe{.opens = false};
  try {
    const SharedLibrary library(question.library);
    probe.opens = true;
    switch (question.kind) {
      case LibraryKind::kDriver: probe_driver(library, probe); break;
      case LibraryKind::kNvrtc: probe_nvrtc(probe); break;
      case LibraryKind::kCublasLt: probe_cublaslt(library, probe); break;
      case LibraryKind::kCudnn: probe_cudnn(library, probe); break;
      case LibraryKind::kTenon: probe_tenon(library, probe); break;
    }
  } catch (const Error& error) {
    probe.problem = error.what();
  }
  return probe;
}

EngineAnswer answer_to(const EngineQuestion& question) {
  try {
    guarded([&] {
      // The loader then finds this one, though the parent's search path may not be this process's.
      if (!question.driver.empty()) const SharedLibrary stays_loaded(question.driver);
      run_small_engine({.device = question.device, .cache_dir = question.cache_dir});
    });
    return {};
  } catch (const Error& error) {
    return {error.kind(), error.what()};
  }
}

Greeting answer_to(const Greeting& greeting) { return greeting; }

}  // namespace

void Examiner::require_helpers() const { ask_helper<Greeting>(Greeting{}, {}, timeout_seconds_); }

Probe Examiner::probe(LibraryKind kind, const std::filesystem::path& library) const {
  try {
    return ask_helper<Probe>(ProbeQuestion{kind, library.string()},
                             kind == LibraryKind::kNvrtc ? library : "", timeout_seconds_);
  } catch (const Error& error) {
    return {.problem = error.what()};
  }
}

std::optional<Error> Examiner::try_engine(const std::string& device, const std::filesystem::path& driver,
                                          const std::filesystem::path& nvrtc) const {
  const TemporaryFolder cache;  // Cached kernels and verdicts would hide what is broken now.
  try {
    const auto answer = ask_helper<EngineAnswer>(
        EngineQuestion{device, driver.string(), cache.path().string()}, nvrtc, timeout_seconds_);
    return answer.failure ? std::optional(Error(*answer.failure, answer.message)) : std::nullopt;
  } catch (const Error& error) {
    return Error(ErrorKind::kUnavailable, error.what());
  }
}

void serve_examiner() {
  answer_requests([](std::string_view request) {
    return std::visit([](const auto& question) { return message_of(answer_to(question)); },
                      from_archive<Question>({Bytes(std::string(request))}));
  });
}

}  // namespace tenon::api
