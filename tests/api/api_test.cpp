// The shared library, as its users see it.

#include <algorithm>
#include <cmath>
#include <sstream>
#include <thread>

#include "api/tiny_model.h"
#include "base/disk_cache.h"
#include "base/system.h"
#include "runtime/engine_file.h"
#include "support/failures.h"
#include "support/scratch_folder.h"
#include "support/variables.h"
#include "tenon/bench.h"
#include "tenon/engine.h"
#include "tenon/gpu.h"
#include "tenon/timings.h"

namespace tenon {
namespace {

using Values = std::vector<float>;
using Sizes = std::vector<int64_t>;

constexpr const char* kOldEngine = TENON_TEST_DATA "/format_1.tenon";

Values values_of(const Array& array) {
  if (array.type == DType::kInt64) {
    const auto* start = static_cast<const int64_t*>(array.data);
    return {start, start + array.elements()};
  }
  const auto* start = static_cast<const float*>(array.data);
  return {start, start + array.elements()};
}

Values run_tiny(Context& context, Values x) {
  return values_of(context.run({{"x", {DType::kFp32, {std::ssize(x) / 2, 2}, x.data()}}}).at(0));
}

void expect_tiny(const Engine& engine) {
  Context context(engine);
  EXPECT_EQ(run_tiny(context, {1, 0, 3, 1}), (Values{1, 2, 3, 0, 11, 3}));
  EXPECT_EQ(run_tiny(context, {0, -1}), (Values{4, 0, 6}));
  EXPECT_EQ(run_tiny(context, {}), Values{});
}

// Each line of format_1_outputs.txt is one output for this input, worked out with NumPy.
void expect_format_1_outputs(const Engine& engine) {
  Values x;
  for (int i = 0; i < 54; ++i) x.push_back(static_cast<float>(i * 7 % 23 + 1) / 4);
  const std::vector<Array> outputs = Context(engine).run({{"x", {DType::kFp32, {3, 2, 3, 3}, x.data()}}});
  ASSERT_EQ(outputs.size(), 4);
  std::ifstream file(TENON_TEST_DATA "/format_1_outputs.txt");
  for (const Array& output : outputs) {
    std::string line;
    std::getline(file, line);
    std::istringstream numbers(line);
    const Values expected(std::istream_iterator<float>(numbers), {});
    const Values found = values_of(output);
    ASSERT_EQ(found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_NEAR(found[i], expected[i], 1e-5 * std::max(std::abs(expected[i]), 0.1F)) << i;
    }
  }
}

class Api : public testing::Test {
 protected:
  Environment on(std::string device = "cpu") {
    return {.device = std::move(device),
            .threads = 2,
            .cache_dir = folder_ / "cache",
            .on_log =
                [this](LogLevel level, std::string_view message) {
                  (level == LogLevel::kWarning ? warnings_ : notes_).append(message).append("\n");
                },
            .on_progress = [this](std::string_view, int64_t, int64_t) { ++progress_reports_; }};
  }

  Engine build_tiny(const std::string& device = "cpu") {
    return build(model_, {.precision = Precision::kFp32, .effort = 0, .strict = true}, on(device));
  }

  const ScratchFolder folder_;
  const std::filesystem::path model_ = folder_.write("tiny.onnx", tiny_model());
  const std::filesystem::path saved_ = folder_ / "tiny.tenon";
  std::string notes_, warnings_;
  int progress_reports_ = 0;
};

TEST_F(Api, ASavedEngineLoadsWithNoModelAndNoCompiling) {
  build_tiny().save(saved_);
  std::filesystem::remove(model_);
  ASSERT_GT(std::exchange(progress_reports_, 0), 0);
  const Engine engine = load(saved_, on());
  EXPECT_EQ(progress_reports_, 0);
  EXPECT_EQ(warnings_, "");
  expect_tiny(engine);
  EXPECT_FALSE(engine.describe().checks.empty());
}

TEST_F(Api, ALoadedEngineSavesTheSameBytesEvenOverItsOwnFile) {
  build_tiny().save(saved_);
  const std::string first = folder_.read("tiny.tenon");
  const Engine engine = load(saved_, on());
  engine.save(saved_);
  EXPECT_TRUE(folder_.read("tiny.tenon") == first);
  expect_tiny(engine);
}

TEST_F(Api, TheFirstEngineOfFormat1RebuildsAndSaysWhy) {
  const Engine rebuilt = load(kOldEngine, on());
  EXPECT_NE(warnings_.find("format_1.tenon: it was compiled by Tenon 0.1.0"), std::string::npos) << warnings_;
  expect_format_1_outputs(rebuilt);
  rebuilt.save(saved_);
  warnings_.clear();
  expect_format_1_outputs(load(saved_, on()));
  EXPECT_EQ(warnings_, "");
}

TEST_F(Api, AnEngineForAnotherDeviceRebuildsAndStaysAsItIs) {
  build_tiny().save(saved_);
  const runtime::EngineFile file(map_file(saved_));
  const auto tag = runtime::CompiledTag::of_this_build("sm_90a");
  write_file(saved_, runtime::encode_engine({file.options(), {{tag}}, file.graph()}), Durability::kCache);
  const std::string before = folder_.read("tiny.tenon");
  expect_tiny(load(saved_, on()));
  EXPECT_NE(warnings_.find("compiled for sm_90a, and this device is cpu"), std::string::npos) << warnings_;
  EXPECT_TRUE(folder_.read("tiny.tenon") == before);
}

TEST_F(Api, BadFilesAreNamed) {
  build_tiny().save(saved_);
  const std::string sound = folder_.read("tiny.tenon");
  const auto cut = folder_.write("cut.tenon", sound.substr(0, sound.size() / 2));
  EXPECT_TRUE(is_refused([&] { load(cut, on()); }, {cut.string(), "truncated"}));
  EXPECT_TRUE(is_refused([&] { load(model_, on()); }, {model_.string(), "not an engine file"}));
  EXPECT_TRUE(is_refused([&] { build(saved_, {}, on()); }, {saved_.string(), "found an engine"}));
  EXPECT_TRUE(is_refused([&] { load(folder_ / "absent", on()); }, {"absent", "No such file"}));
  EXPECT_TRUE(is_refused([&] { build(folder_ / "absent", {}, on()); }, {"absent", "No such file"}));
  EXPECT_TRUE(
      is_refused([&] { load(saved_, on()).save(folder_ / "absent/x"); }, {"cannot write", "absent/x"}));
  EXPECT_TRUE(is_engine_file(saved_));
  EXPECT_FALSE(is_engine_file(model_));
}

TEST_F(Api, AutoSaysWhichDeviceAndWhy) {
  const Engine engine = build_tiny("auto");
  EXPECT_NE(notes_.find("using " + engine.describe().device), std::string::npos) << notes_;
  EXPECT_NE(notes_.find("since"), std::string::npos);
  expect_tiny(engine);
}

TEST_F(Api, ADeviceThatIsAbsentOrMisspeltIsAnError) {
  EXPECT_TRUE(
      fails(ErrorKind::kUnavailable, [&] { build_tiny("cuda:999"); }, {"cannot use the device cuda:999: "}));
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:0x"}) {
    EXPECT_TRUE(is_refused([&] { build_tiny(name); }, {"expected auto, cpu, cuda or cuda:N", name}));
  }
}

TEST_F(Api, TheEnvironmentGivesTheDefaultDevice) {
  const ScopedVariable device("TENON_DEVICE", "abacus");
  EXPECT_TRUE(is_refused([&] { build_tiny(""); }, {"TENON_DEVICE", "found 'abacus'"}));
  EXPECT_EQ(build_tiny("cpu").describe().device, "cpu");
}

TEST_F(Api, DescribesLayersAndStepsAtAnyShape) {
  const Engine engine = build_tiny();
  const Description description = engine.describe({{"x", {5, 2}}});
  EXPECT_EQ(description.inputs.at(0).dims, (std::vector<std::string>{"batch", "2"}));
  EXPECT_EQ(description.outputs.at(0).shape, (Sizes{5, 3}));
  EXPECT_EQ(description.parameters, 6);
  EXPECT_EQ(description.multiply_adds, 30);
  ASSERT_EQ(description.layers.size(), 2);
  const LayerInfo& relu = description.layers[1];
  EXPECT_EQ(relu.name + " " + relu.op + " " + relu.precision, "relu Relu fp32");
  EXPECT_EQ(description.steps.at(relu.steps.at(0)).layers, (std::vector<std::string>{"dense", "relu"}));
  EXPECT_TRUE(is_refused(
      [&] {
        engine.describe({{"x", {5, 3}}});
      },
      {"expected the shape [batch, 2], found [5, 3]"}));
  EXPECT_TRUE(is_refused([&] { engine.describe({{"z", {5, 2}}}); }, {"no input 'z'"}));
}

TEST_F(Api, ContextsShareAnEngineAcrossThreadsAndOutliveIt) {
  std::vector<Context> contexts;
  {
    const Engine engine = build_tiny();
    for (int i = 0; i < 3; ++i) contexts.emplace_back(engine);
  }
  std::vector<std::jthread> threads;
  for (Context& context : contexts) {
    threads.emplace_back([&context, x = static_cast<float>(threads.size())] {
      for (int round = 0; round < 50; ++round)
        ASSERT_EQ(run_tiny(context, {x, 0}), (Values{x, 2 * x, 3 * x}));
    });
  }
}

TEST_F(Api, EnqueueWritesIntoTheCallersArrays) {
  Context context(build_tiny());
  Values x{0, -1}, y(3);
  const Inputs inputs{{"x", {DType::kFp32, {1, 2}, x.data()}}};
  const std::vector<Array> outputs{{DType::kFp32, context.output_shapes(inputs).at(0), y.data()}};
  context.enqueue(inputs, outputs);
  EXPECT_EQ(y, (Values{4, 0, 6}));
  const int64_t allocations = context.allocations();
  context.enqueue(inputs, outputs);
  EXPECT_EQ(context.allocations(), allocations);
}

TEST_F(Api, BenchTimesRunsAndSteps) {
  const Engine engine = build_tiny();
  const BenchResult result =
      bench(engine, {.shapes = {{"x", {64, 2}}}, .warmup_seconds = 0, .seconds = 0.02, .profile = true});
  EXPECT_TRUE(std::is_sorted(result.compute_ms.begin(), result.compute_ms.end()));
  EXPECT_GT(result.percentile_ms(0), 0);
  EXPECT_EQ(result.percentile_ms(100), result.compute_ms.back());
  ASSERT_EQ(result.step_ms.size(), engine.describe().steps.size());
  for (const double time : result.step_ms) EXPECT_GT(time, 0);
  EXPECT_TRUE(is_refused([&] { bench(engine, {.seconds = -1}); }, {"expected 0 or more seconds"}));
}

TEST_F(Api, BenchKeepsEachRunInOrder) {
  const BenchResult result = bench(
      build_tiny(),
      {.shapes = {{"x", {64, 2}}}, .warmup_seconds = 0, .seconds = 0, .keep_runs = true, .least_runs = 7});
  ASSERT_EQ(result.runs.size(), 7);
  EXPECT_EQ(result.compute_ms.size(), 7);
  EXPECT_EQ(result.inputs.at("x").shape, (Sizes{64, 2}));
  double last_end = 0;
  for (const RunTimes& run : result.runs) {
    EXPECT_GE(run.compute.start_ms, std::max(last_end, run.upload.end_ms));
    EXPECT_GT(run.compute.end_ms, run.compute.start_ms);
    last_end = run.compute.end_ms;
  }
}

TEST_F(Api, TimingsMoveBetweenFoldersWholeOrNotAtAll) {
  const Environment other{.cache_dir = folder_ / "other"};
  const std::vector<std::byte> none = export_timings(other);
  const Log log;
  DiskCache(folder_ / "cache/timings", log).store(hash_of("task"), Bytes("times"));
  const std::vector<std::byte> file = export_timings(on());
  ASSERT_NE(file, none);

  EXPECT_TRUE(
      is_refused([&] { import_timings(std::span(file).first(file.size() - 1), other); }, {"damaged"}));
  EXPECT_TRUE(is_refused([&] { import_timings(std::span(file).subspan(1), other); }, {"Tenon has written"}));
  EXPECT_EQ(export_timings(other), none);
  import_timings(file, other);
  EXPECT_EQ(export_timings(other), file);
}

TEST(Library, TellsTheHostsMemoryFromAGpus) {
  const Values on_host(4);
  EXPECT_EQ(memory_at(on_host.data()), Memory::kHost);
  EXPECT_TRUE(is_refused([] { GpuMemory(-1); }, {"the number of a GPU"}));
}

TEST(Library, KnowsWhereItIs) {
  EXPECT_TRUE(library_path().filename().string().starts_with(kOnWindows ? "libtenon.dll" : "libtenon.so"));
}

}  // namespace
}  // namespace tenon
