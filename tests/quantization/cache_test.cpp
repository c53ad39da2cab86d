#include "quantization/cache.h"

#include <gmock/gmock.h>

#include "support/failures.h"

namespace tenon::quantization {
namespace {

const Ranges kRanges{{"(Unnamed Layer* 0) [Convolution]_output", 63.5F}, {"dead", 0.0F}, {"input:0", 127.0F}};
constexpr std::string_view kText =
    "TRT-8601-EntropyCalibration2\n(Unnamed Layer* 0) [Convolution]_output: 3f000000\ndead: "
    "00000000\ninput:0: 3f800000\n";

TEST(CalibrationCache, HoldsTheBitsOfEachScale) {
  EXPECT_EQ(read_cache(kText), kRanges);
  EXPECT_EQ(write_cache(kRanges), kText);
}

TEST(CalibrationCache, IsReadAsEditorsSaveIt) {
  EXPECT_EQ(read_cache("\xef\xbb\xbf\r\nTRT-100300-MinMaxCalibration \r\n\r\ninput:0:3F800000\r\ndead: 0\r\n"
                       "(Unnamed Layer* 0) [Convolution]_output: 3f000000\t"),
            kRanges);
}

TEST(CalibrationCache, NamesTheLineThatItCannotRead) {
  EXPECT_TRUE(is_refused([] { read_cache("\n \n"); }, {"is empty"}));
  EXPECT_TRUE(is_refused([] { read_cache("x: 3f800000\n"); }, {"line 1", "'TRT-'"}));
  EXPECT_TRUE(is_refused([] { read_cache("TRT-1-A\n\nx: 0.5\n"); }, {"line 3", R"("x: 0.5")"}));
  EXPECT_TRUE(is_refused([] { read_cache("TRT-1-A\nx: 3f80"); }, {"line 2", "8 hexadecimal digits"}));
  EXPECT_TRUE(
      is_refused([] { read_cache("TRT-1-A\nx: 3f800000\nx: 3f000000"); }, {"line 3", "another scale"}));
}

TEST(CalibrationCache, LetsNoNameForgeALine) {
  EXPECT_TRUE(is_refused([] { write_cache({{"a: 3f800000\nb", 1.0F}}); }, {"cannot hold the name"}));
}

}  // namespace
}  // namespace tenon::quantization
