#pragma once

// A model's inputs and outputs, as those of a graph. A sequence `x` is the vector `x` and the table
// `x:shapes`, and an optional adds the bool `x:present`.

#include "import/onnx/import.h"
#include "import/onnx/item.h"
#include "import/onnx/model.h"

namespace tenon::onnx {

// With Assuming::kNothing, an input has the shape that `ranges` fix, which must suit the one that it
// declares.
Items add_inputs(Emitter& emitter, const std::vector<ModelPort>& ports, const InputRanges& ranges);

void add_outputs(Emitter& emitter, const std::vector<ModelPort>& ports, const Items& items);

}  // namespace tenon::onnx
