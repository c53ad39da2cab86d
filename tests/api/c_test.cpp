// The C interface. examples/run.c shows that its headers are C.

#include <gmock/gmock.h>

#include <span>

#include "api/tiny_model.h"
#include "support/aligned_blocks.h"
#include "support/scratch_folder.h"
#include "tenon/tenon.h"

namespace {

#define EXPECT_OK(call) EXPECT_EQ(call, TENON_OK) << tenon_last_error()
#define EXPECT_BAD(call, text)      \
  EXPECT_EQ(call, TENON_BAD_INPUT); \
  EXPECT_THAT(tenon_last_error(), testing::HasSubstr(text))

using testing::ElementsAre;

constexpr int64_t kOneRow[] = {1, 2};
constexpr int64_t kWeightShape[] = {2, 3};

class CInterface : public testing::Test {
 protected:
  void SetUp() override {
    EXPECT_OK(tenon_options_create(&options_));
    EXPECT_OK(tenon_options_set(options_, "device", "cpu"));
    EXPECT_OK(tenon_options_set(options_, "cache_dir", folder_.path().string().c_str()));
    const std::string model = tenon::tiny_model();
    EXPECT_OK(tenon_network_parse(model.data(), model.size(), &network_));
  }

  void TearDown() override {
    tenon_engine_free(engine_);
    tenon_network_free(network_);
    tenon_options_free(options_);
  }

  tenon_status build() {
    tenon_engine_free(engine_);
    return tenon_network_build(network_, options_, &engine_);
  }

  // The results outlive the context.
  static std::vector<float> run(const tenon_engine* engine, std::array<float, 2> x) {
    tenon_context* context = nullptr;
    EXPECT_OK(tenon_context_create(engine, &context));
    const tenon_array input{"x", TENON_FP32, 2, kOneRow, x.data()};
    tenon_arrays* outputs = nullptr;
    EXPECT_OK(tenon_context_run(context, 1, &input, nullptr, &outputs));
    tenon_context_free(context);
    const tenon_array* y = tenon_arrays_at(outputs, 0);
    if (y == nullptr) return {};
    const auto* start = static_cast<const float*>(y->data);
    std::vector values(start, start + y->shape[0] * y->shape[1]);
    tenon_arrays_free(outputs);
    return values;
  }

  // Puts a node between y and the output.
  void append(const char* op, const tenon_attribute* attribute = nullptr) {
    const char* input = "y";
    const char* output = "z";
    const tenon_node node{op, nullptr, 1, &input, 1, &output, attribute == nullptr ? 0U : 1U, attribute};
    EXPECT_OK(tenon_network_add(network_, &node));
    EXPECT_OK(tenon_network_replace(network_, "y", "z"));
  }

  tenon::ScratchFolder folder_;
  tenon_options* options_ = nullptr;
  tenon_network* network_ = nullptr;
  tenon_engine* engine_ = nullptr;
};

TEST_F(CInterface, BuildsDescribesSavesAndLoads) {
  EXPECT_OK(tenon_options_set_dim(options_, "batch", 1, 4, 8));
  EXPECT_OK(build());
  const tenon_description* description = nullptr;
  ASSERT_EQ(tenon_engine_describe(engine_, 0, nullptr, &description), TENON_OK);
  EXPECT_STREQ(description->device, "cpu");
  EXPECT_STREQ(description->outputs[0]->dims[0], "batch");
  EXPECT_EQ(description->outputs[0]->array.shape[0], 4);
  EXPECT_STREQ(description->layers[1]->name, "relu");
  EXPECT_EQ(description->layers[0]->multiply_adds, 24);
  EXPECT_STREQ(description->steps[description->layers[0]->steps[0]]->precision, "fp32");
  tenon_description_free(description);

  const std::string path = (folder_.path() / "tiny.tenon").string();
  EXPECT_OK(tenon_engine_save(engine_, path.c_str()));
  tenon_arrays* file = nullptr;
  ASSERT_EQ(tenon_engine_serialize(engine_, &file), TENON_OK);
  std::array<tenon_engine*, 2> copies{};
  EXPECT_OK(tenon_load(path.c_str(), options_, copies.data()));
  EXPECT_OK(tenon_deserialize(tenon_arrays_at(file, 0)->data, tenon_arrays_at(file, 0)->shape[0], options_,
                              &copies[1]));
  tenon_arrays_free(file);
  for (tenon_engine* copy : copies) {
    EXPECT_THAT(run(copy, {3, 1}), ElementsAre(0, 11, 3));
    tenon_engine_free(copy);
  }
}

TEST_F(CInterface, WritesIntoTheCallersArraysAfterRefusingWrongOnes) {
  EXPECT_OK(build());
  tenon_context* context = nullptr;
  EXPECT_OK(tenon_context_create(engine_, &context));
  std::array<float, 2> x{1, 0};
  std::array<float, 3> y{};
  const tenon_array input{"x", TENON_FP32, 2, kOneRow, x.data()};
  tenon_arrays* shapes = nullptr;
  ASSERT_EQ(tenon_context_output_shapes(context, 1, &input, &shapes), TENON_OK);
  tenon_array output = *tenon_arrays_at(shapes, 0);
  const auto enqueue = [&](const tenon_array& in, const tenon_array& out) {
    return tenon_context_enqueue(context, 1, &in, 1, &out, nullptr);
  };
  EXPECT_BAD(enqueue(input, output), "null");
  output.data = y.data();
  EXPECT_BAD(enqueue({"x", TENON_FP32, 2, kOneRow}, output), "null");
  EXPECT_BAD(enqueue({"x", 99, 2, kOneRow, x.data()}, output), "x: expected a tenon_dtype, found 99");
  EXPECT_BAD(enqueue({"x", TENON_INT32, 2, kOneRow, x.data()}, output), "int32");
  EXPECT_BAD(enqueue(input, {"z", TENON_FP32, 2, output.shape, y.data()}), "expected 'y', found 'z'");
  EXPECT_OK(enqueue(input, output));
  EXPECT_OK(tenon_context_check_replays(context));
  EXPECT_THAT(y, ElementsAre(1, 2, 3));
  tenon_arrays_free(shapes);
  tenon_context_free(context);
}

TEST_F(CInterface, AFailureLeavesANullHandle) {
  auto* engine = reinterpret_cast<tenon_engine*>(options_);
  EXPECT_BAD(tenon_build("absent.onnx", options_, &engine), "absent.onnx");
  EXPECT_EQ(engine, nullptr);
  EXPECT_BAD(tenon_options_set(options_, "precison", "fp16"), "precision");
  EXPECT_BAD(tenon_options_set(options_, "effort", "2x"), "effort: expected a number, found '2x'");
}

TEST_F(CInterface, CallsBackAndCancels) {
  struct Seen {
    int messages = 0, reports = 0, blocks = 0, most_blocks = 0;
  } seen;
  static const auto of = [](void* user) -> Seen& { return *static_cast<Seen*>(user); };
  EXPECT_OK(tenon_options_on_log(
      options_, [](void* user, int32_t, const char*) { ++of(user).messages; }, &seen));
  EXPECT_OK(tenon_options_on_progress(
      options_, [](void* user, const char*, int64_t, int64_t) { ++of(user).reports; }, &seen));
  const auto allocate = [](void* user, int64_t bytes, tenon_memory) {
    of(user).most_blocks = std::max(of(user).most_blocks, ++of(user).blocks);
    return tenon::allocate_block(bytes);
  };
  const auto release = [](void* user, void* block, tenon_memory) {
    --of(user).blocks;
    tenon::free_block(block);
  };
  EXPECT_OK(tenon_options_set_allocator(options_, allocate, release, &seen));
  EXPECT_OK(build());
  EXPECT_GT(std::min({seen.messages, seen.reports, seen.most_blocks}), 0);
  EXPECT_OK(tenon_options_should_cancel(
      options_, [](void*) { return 1; }, nullptr));
  EXPECT_EQ(build(), TENON_CANCELLED);
  EXPECT_EQ(seen.blocks, 0);
}

TEST_F(CInterface, RefitsOnASample) {
  EXPECT_OK(build());
  tenon_arrays* weights = nullptr;
  ASSERT_EQ(tenon_engine_weights(engine_, &weights), TENON_OK);
  EXPECT_EQ(tenon_arrays_at(weights, 1), nullptr);
  std::array<float, 6> values{6, 5, 4, 3, 2, 1};
  tenon_array w = *tenon_arrays_at(weights, 0);
  w.data = values.data();
  const tenon_array sample{"x", TENON_FP32, 2, kOneRow, values.data()};
  EXPECT_OK(tenon_options_add_sample(options_, 1, &sample));
  tenon_engine* refitted = nullptr;
  EXPECT_OK(tenon_engine_refit(engine_, 1, &w, options_, &refitted));
  EXPECT_THAT(run(refitted, {1, 1}), ElementsAre(9, 7, 5));
  tenon_engine_free(refitted);
  tenon_arrays_free(weights);
}

TEST_F(CInterface, CalibratesOnAStreamAndFromACache) {
  struct Stream {
    std::array<float, 2> values;
    tenon_array input;
  } stream{};
  const auto next = [](void* user, int64_t position, const tenon_array** inputs) -> size_t {
    auto& [values, input] = *static_cast<Stream*>(user);
    values = {static_cast<float>(position), 100};
    *inputs = &(input = {"x", TENON_FP32, 2, kOneRow, values.data()});
    return position <= 127 ? 1 : 0;
  };
  EXPECT_OK(tenon_options_set(options_, "precision", "int8"));
  EXPECT_BAD(build(), "int8 needs scales");
  EXPECT_OK(tenon_options_set(options_, "calibration", "minmax"));
  EXPECT_OK(tenon_options_stream_samples(options_, next, &stream));
  EXPECT_OK(build());

  tenon_arrays* cache = nullptr;
  ASSERT_EQ(tenon_engine_calibration_cache(engine_, &cache), TENON_OK);
  const tenon_array& bytes = *tenon_arrays_at(cache, 0);
  const std::string text(static_cast<const char*>(bytes.data), bytes.shape[0]);
  tenon_arrays_free(cache);
  EXPECT_THAT(text, testing::EndsWith("\nx: 3f800000\n"));
  EXPECT_OK(tenon_options_set(options_, "calibration_cache", "TRT-8601-MinMaxCalibration\ny: 3f800000"));
  EXPECT_BAD(build(), "'x'");
}

TEST_F(CInterface, DefinesANetworkAndEditsItsNodes) {
  tenon_network_free(network_);
  EXPECT_OK(tenon_network_create(20, &network_));
  constexpr int64_t kRows[] = {-1, 2};
  const char* dims[] = {"batch", nullptr};
  const tenon_array x{"x", TENON_FP32, 2, kRows};
  EXPECT_OK(tenon_network_add_input(network_, &x, dims));
  std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  const tenon_array w{"w", TENON_FP32, 2, kWeightShape, values.data()};
  EXPECT_OK(tenon_network_add_constant(network_, &w));
  const char* names[] = {"x", "w", "y"};
  tenon_attribute alpha{.name = "alpha", .kind = TENON_FLOAT, .real = 2};
  const tenon_node gemm{"Gemm", "dense", 2, names, 1, names + 2, 1, &alpha};
  EXPECT_OK(tenon_network_add(network_, &gemm));
  EXPECT_OK(tenon_network_add_output(network_, "y"));
  EXPECT_OK(build());
  EXPECT_THAT(run(engine_, {1, 0}), ElementsAre(2, 4, 6));

  tenon_arrays* tensor = nullptr;
  ASSERT_EQ(tenon_network_tensor(network_, "y", &tensor), TENON_OK);
  EXPECT_THAT(std::span(tenon_arrays_at(tensor, 0)->shape, 2), ElementsAre(-1, 3));
  tenon_arrays_free(tensor);
  tenon_nodes* found = nullptr;
  ASSERT_EQ(tenon_network_nodes(network_, "Gemm", "*", &found), TENON_OK);
  tenon_node changed = *tenon_nodes_at(found, 0);
  EXPECT_EQ(changed.attributes[0].real, 2);
  alpha.real = -1;
  changed.attributes = &alpha;
  EXPECT_OK(tenon_network_update(network_, &changed));
  tenon_nodes_free(found);
  EXPECT_OK(build());
  EXPECT_THAT(run(engine_, {1, 0}), ElementsAre(-1, -2, -3));
}

// Repeats its input's rows, with a factor.
const char* repeat_rows(const tenon_call* call) {
  const int64_t count = call->inputs[0].shape[0] * call->inputs[0].shape[1];
  for (int64_t i = 0; i < count * call->attributes[1].integer; ++i) {
    static_cast<float*>(call->outputs[0].data)[i] =
        static_cast<float>(call->attributes[0].real) *
        static_cast<const float*>(call->inputs[0].data)[i % count];
  }
  return nullptr;
}

constexpr tenon_attribute kRepeatAttributes[] = {{.name = "weight", .kind = TENON_FLOAT, .real = 10},
                                                 {.name = "times", .kind = TENON_INT, .integer = 1}};

tenon_operator repeat_with(const char* (*infer)(tenon_inference*)) {
  return {sizeof(tenon_operator), "Repeat", 0, 2, kRepeatAttributes, infer, repeat_rows};
}

TEST_F(CInterface, AShapeRuleCombinesDynamicSizes) {
  const tenon_operator repeat = repeat_with([](tenon_inference* self) -> const char* {
    const int64_t* x = self->call.inputs[0].shape;
    const int64_t shape[] = {self->combine(self, x[0], TENON_MULTIPLY, self->call.attributes[1].integer),
                             x[1]};
    self->add_output(self, TENON_FP32, 2, shape);
    return nullptr;
  });
  EXPECT_OK(tenon_options_add_operator(options_, &repeat));
  const tenon_attribute twice{.name = "times", .kind = TENON_INT, .integer = 2};
  append("Repeat", &twice);
  EXPECT_OK(build());
  EXPECT_THAT(run(engine_, {1, 0}), ElementsAre(10, 20, 30, 10, 20, 30));
}

TEST_F(CInterface, AShapeRuleThatComputesWithATokenIsCaught) {
  tenon_operator repeat = repeat_with([](tenon_inference* self) -> const char* {
    const int64_t shape[] = {self->call.inputs[0].shape[0] + 1, 3};
    self->add_output(self, TENON_FP32, 2, shape);
    return nullptr;
  });
  EXPECT_OK(tenon_options_add_operator(options_, &repeat));
  append("Repeat");
  EXPECT_BAD(build(), "use `combine`");
  repeat.struct_size = 0;
  EXPECT_BAD(tenon_options_add_operator(options_, &repeat), "struct_size");
}

}  // namespace
