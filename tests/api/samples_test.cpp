#include "tenon/samples.h"

#include <gmock/gmock.h>

#include "support/failures.h"
#include "support/scratch_folder.h"
#include "tenon/npy.h"

namespace tenon {
namespace {

class SampleFolder : public testing::Test {
 protected:
  void put(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories((folder / name).parent_path());
    folder.write(name, contents);
  }

  void put_npy(const std::string& name, int8_t value) const {
    put(name, "");
    write_npy(folder / name, {DType::kInt8, {1}, &value});
  }

  // A TensorProto's fields: dims, data_type, name and raw_data.
  void put_tensor(const std::string& name, char value, const std::string& tensor_name = "") const {
    put(name,
        "\x08\x01\x10\x03\x42" + (static_cast<char>(tensor_name.size()) + tensor_name) + "\x4a\x01" + value);
  }

  // "NAME=VALUE ... -> NAME=VALUE ..." for each sample.
  std::vector<std::string> contents(const std::string& inner = "") const {
    const auto text_of = [](const std::vector<NamedArray>& arrays) {
      std::string text;
      for (const auto& [name, array] : arrays)
        text += name + "=" + std::to_string(*static_cast<const int8_t*>(array.data)) + " ";
      return text;
    };
    const Samples samples = read_samples(folder / inner);
    std::vector<std::string> texts;
    while (const std::optional<Sample> sample = samples(std::ssize(texts)))
      texts.push_back(text_of(sample->inputs) + "-> " + text_of(sample->outputs));
    return texts;
  }

  testing::AssertionResult refused(std::initializer_list<std::string_view> parts) const {
    return is_refused([this] { contents(); }, parts);
  }

  ScratchFolder folder;
};

using testing::ElementsAre;

TEST_F(SampleFolder, HasAFileForEachSampleInNaturalOrder) {
  put_npy("input_10.npy", 10);
  put_npy("input_9.NPY", 9);
  put_npy("input_02.npy", 2);
  for (const char* name : {"README.md", ".DS_Store", "._input_9.npy", "Thumbs.db", ".git/HEAD"})
    put(name, "text");
  EXPECT_THAT(contents(), ElementsAre("=2 -> ", "=9 -> ", "=10 -> "));
}

TEST_F(SampleFolder, HasAFolderForEachSample) {
  put_npy("s10/x.y.npy", 1);
  const std::string scoped = kOnWindows ? "scope/x0" : "scope/x:0";  // There a file's name has no colon.
  put_npy("s10/" + scoped + ".npy", 2);
  put_npy("s2/input_1.npy", 3);
  put_npy("s2/output_1.npy", 5);
  put_npy("s2/output_0.npy", 4);
  EXPECT_THAT(contents(), ElementsAre("input_1=3 -> =4 =5 ", "x.y=1 " + scoped + "=2 -> "));
  EXPECT_THAT(contents("s2"), ElementsAre("input_1=3 -> =4 =5 "));
}

TEST_F(SampleFolder, HasTheLayoutOfOnnxTests) {
  put("model.onnx", "");
  put_tensor("test_data_set_0/input_0.pb", 1, "x");
  put_tensor("test_data_set_0/output_0.pb", 2, "y");
  for (char i = 0; i < 11; ++i) put_tensor("test_data_set_1/input_" + std::to_string(i) + ".pb", i);
  EXPECT_THAT(contents(), ElementsAre("x=1 -> y=2 ", "=0 =1 =2 =3 =4 =5 =6 =7 =8 =9 =10 -> "));
  EXPECT_THAT(contents("test_data_set_0"), ElementsAre("x=1 -> y=2 "));
}

TEST_F(SampleFolder, IsReadOneSampleAtATime) {
  put_npy("a.npy", 1);
  put("b.npy", "text");
  const Samples samples = read_samples(folder.path());
  EXPECT_EQ(samples(0).value().name, folder / "a.npy");
  EXPECT_TRUE(is_refused([&] { samples(1); }, {"b.npy", "expected a .npy file"}));
  put_npy("b.npy", 2);
  EXPECT_TRUE(samples(1));
}

TEST_F(SampleFolder, MustHoldSamples) {
  EXPECT_TRUE(is_refused([&] { contents("absent"); }, {"absent", "No such file"}));
  EXPECT_TRUE(refused({folder.path().string(), "found none"}));
  put("cat.txt", "");
  EXPECT_TRUE(refused({"only files like", "cat.txt"}));
  put("first/x.npz", "");
  EXPECT_TRUE(refused({"first", "expected a sample"}));
}

TEST_F(SampleFolder, MayHaveLabelsBesideItsSamples) {
  put_npy("arrays/a.npy", 1);
  put("arrays/labels.txt", "");
  EXPECT_THAT(contents("arrays"), ElementsAre("=1 -> "));
  put("photos/a.jpg", "");
  put("photos/labels/a.txt", "");
  EXPECT_TRUE(is_refused([&] { contents("photos"); }, {"a.jpg", "an empty file"}));
}

TEST_F(SampleFolder, TakesClassesOfImagesInTurnAndLeavesNoneOut) {
  for (const char* name : {"cats/1.jpg", "cats/2.webp", "dogs/1.jfif"}) put(name, "");
  const Samples samples = read_samples(folder.path());
  EXPECT_TRUE(is_refused([&] { samples(1); }, {"1.jfif"}));
  EXPECT_TRUE(is_refused([&] { samples(2); }, {"2.webp"}));
}

TEST_F(SampleFolder, MustHaveOneLayout) {
  put_npy("a.npy", 1);
  put("b.npz", "");
  EXPECT_TRUE(refused({"a.npy", "b.npz"}));
  put_npy("c/x.npy", 1);
  const std::string subfolder = kOnWindows ? "\\c" : "/c";
  EXPECT_TRUE(refused({"a.npy", subfolder}));
  put_tensor("input_0.pb", 1);
  EXPECT_TRUE(refused({"input_0.pb", "a.npy"}));
  put_npy("c/output_0.npy", 1);
  EXPECT_TRUE(refused({"input_0.pb", subfolder}));
}

TEST_F(SampleFolder, MustNumberItsFilesWithoutGaps) {
  put_npy("output_1.npy", 1);
  EXPECT_TRUE(refused({"output_1.npy", "expected output_0.npy"}));
  put_npy("output_0.npy", 1);
  put_tensor("output_1.pb", 1);
  EXPECT_TRUE(refused({"output_1.npy", "output_1.pb"}));
}

TEST_F(SampleFolder, NamesABadTensor) {
  for (const char* bytes : {"", "text", "\x10\x01\x1a\x02\x10\x01"}) {
    put("input_0.pb", bytes);
    EXPECT_TRUE(refused({"input_0.pb", "expected an ONNX tensor"}));
  }
}

}  // namespace
}  // namespace tenon
