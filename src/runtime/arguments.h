#pragma once

// Checks of the arrays that a caller passes. Each error names the array, what was expected and what was
// found.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/program.h"

namespace tenon::runtime {

using NamedArrays = std::map<std::string, Array>;

// Puts the inputs in the plan's order, and checks their names and types. bind_shapes checks their shapes.
void order_inputs(const Plan& plan, const NamedArrays& inputs, std::vector<const Array*>& ordered);

// Checks that the device can reach the inputs' elements.
void check_input_memory(const Program& program, std::span<const Array* const> inputs);

void check_outputs(const Program& program, std::span<const ir::Extents> shapes,
                   std::span<const Array> outputs);

bool overlap(const Array& a, const Array& b);

}  // namespace tenon::runtime
