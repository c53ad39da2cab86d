#include "base/helper.h"

#include "base/error.h"
#include "base/system.h"
#include "base/version.h"
#include "tenon/helper.h"

namespace tenon {

std::filesystem::path own_command_path() {
  return own_binary_path().parent_path().parent_path() / "bin" / (kOnWindows ? "tenon.exe" : "tenon");
}

Command helper_command(std::string_view job, std::vector<std::string> variables) {
  return {own_command_path(),
          {std::string(kHelperFlag), std::string(job), std::string(build_fingerprint())},
          std::move(variables)};
}

void require_own_build(std::string_view fingerprint) {
  if (fingerprint != build_fingerprint())
    throw unavailable("this is build {} of Tenon, not {}", build_fingerprint(), fingerprint);
}

}  // namespace tenon
