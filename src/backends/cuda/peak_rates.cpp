#include "backends/cuda/peak_rates.h"

#include <algorithm>
#include <array>

namespace tenon::backends::cuda {
namespace {

// Multiply-adds of one multiprocessor in one cycle, from NVIDIA's data sheets.
struct Generation {
  int capability;
  double fp32;
  double fp16;  // On tensor cores. From Ampere on, BF16 has the same rate, and TF32 half of it.
};

constexpr auto kGenerations = std::to_array<Generation>({{70, 64, 512},
                                                         {75, 64, 512},
                                                         {80, 64, 1024},
                                                         {86, 128, 512},
                                                         {89, 128, 512},
                                                         {90, 128, 2048},
                                                         {100, 128, 4096},
                                                         {120, 128, 512}});

}  // namespace

PeakRates peak_rates_of(const Card& card, std::string_view name, const Clocks& clocks) {
  // Memory transfers on both edges of its clock.
  PeakRates rates{2 * clocks.memory_hertz * clocks.memory_bus_bits / 8};
  const auto* generation = std::ranges::find(kGenerations, card.capability, &Generation::capability);
  if (generation == kGenerations.end()) return rates;
  const double cycles = clocks.multiprocessor_hertz * card.multiprocessors;
  // A GeForce's tensor cores sum in FP32 at half their rate.
  const double tensor = cycles * generation->fp16 / (name.find("GeForce") == std::string_view::npos ? 1 : 2);
  rates.multiply_adds = {{"fp32", cycles * generation->fp32}, {"fp16", tensor}};
  if (card.has_bf16_and_tf32()) rates.multiply_adds.insert({{"bf16", tensor}, {"tf32", tensor / 2}});
  if (card.has_mma()) rates.multiply_adds["int8"] = 2 * cycles * generation->fp16;
  if (card.has_fp8()) rates.multiply_adds["fp8"] = 2 * tensor;
  return rates;
}

}  // namespace tenon::backends::cuda
