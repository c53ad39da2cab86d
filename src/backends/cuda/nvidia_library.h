#pragma once

// NVIDIA's optional libraries, which are opened at run time.

#include <string>
#include <vector>

#include "base/error.h"
#include "base/system.h"
#include "base/system_search.h"

namespace tenon::backends::cuda {

// Versions of CUDA are written as 12080, for 12.8. A driver runs the machine code of any release of its own
// major version, and of those before.
constexpr bool runs_code_of(int driver_version, int cuda_version) {
  return driver_version / 1000 >= cuda_version / 1000;
}

struct LibraryName {
  const char* title;        // For people.
  const char* variable;     // Of the environment. It may give the library's path.
  const char* package;      // NVIDIA's wheel for CUDA 12 keeps it in nvidia/`package`/lib.
  const char* file;         // Its name, with {} for a major version.
  std::vector<int> majors;  // Those that Tenon can use, best first.
  // Those that the driver is too old for, but which are of some use without it.
  std::vector<int> last_resorts;

  // Which versions suit depends on the driver's, which is 0 if there is none.
  static LibraryName nvrtc(int driver_version);
  static LibraryName cublaslt(int driver_version);
  static LibraryName cupti(int driver_version);
  static LibraryName cudnn();

  // For people: the names of the files that are tried.
  std::string wanted_files() const;
};

// The files to try, best first: those on the loader's path, in a toolkit, and in NVIDIA's wheels beside
// Tenon's. If the variable is set, only the file that it names.
Paths candidates_for(const LibraryName& name);

// The candidates, then the copies in those places that are never tried.
Paths all_copies_of(const LibraryName& name);

// The first candidate that opens. Throws kUnavailable if none does.
SharedLibrary open_nvidia_library(const LibraryName& name);

// Converts to a pointer to any function. Throws kUnavailable if the library lacks it.
class Symbol {
 public:
  Symbol(const SharedLibrary& library, const char* name) : address_(library.find(name)) {
    if (address_ == nullptr)
      throw unavailable("the library is damaged or too old: it has no function {}", name);
  }

  template <class Function>
  operator Function*() const {  // NOLINT(google-explicit-constructor)
    return reinterpret_cast<Function*>(address_);
  }

 private:
  void* address_;
};

}  // namespace tenon::backends::cuda
