#include "backends/cuda/nvrtc_pool.h"

#include <gmock/gmock.h>

#include <future>

#include "backends/cuda/nvrtc.h"
#include "base/error.h"
#include "base/helper.h"
#include "support/harness.h"

namespace tenon::backends::cuda {
namespace {

std::string source_that_stores(const std::string& value) {
  return fmt::format("#include \"region.cuh\"\n__global__ void store(int* to) {{ *to = {}; }}", value)
      .insert(0, "using Index = unsigned;\n");
}

TEST(NvrtcPool, OtherProcessesGiveTheSameCubinsAndErrors) {
  try {
    nvrtc_version();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  test::Transcript transcript;
  NvrtcPool pool("sm_80", transcript.log);
  std::vector<std::future<NvrtcOutput>> cubins;
  for (int value = 0; value < 5; ++value) {
    cubins.push_back(std::async(std::launch::async, [&pool, value] {
      return pool.compile(source_that_stores(std::to_string(value)));
    }));
  }
  for (int value = 0; value < 5; ++value)
    EXPECT_EQ(cubins[value].get().code,
              compile_kernel(source_that_stores(std::to_string(value)), "sm_80").code);
  EXPECT_THAT([&] { pool.compile(source_that_stores("undeclared")); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("undeclared")));
  EXPECT_THAT(transcript.notes, testing::IsEmpty()) << "no process has served";
}

TEST(NvrtcPool, AProcessOfAnotherBuildDoesNotServe) {
  EXPECT_THAT([] { require_own_build("0123"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("not 0123")));
}

TEST(KernelCache, AKeyCoversTheTemplatesThatASourceReachesAndNoOthers) {
  const std::string text = with_included_templates(source_that_stores("1"));
  EXPECT_THAT(text, testing::HasSubstr("griddepcontrol.wait"));
  EXPECT_THAT(text, testing::Not(testing::HasSubstr("HopperProduct")));
}

}  // namespace
}  // namespace tenon::backends::cuda
