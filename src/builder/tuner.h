#pragma once

#include <vector>

#include "builder/chain_choice.h"
#include "builder/contest.h"
#include "builder/interface.h"
#include "builder/tuning_cache.h"

namespace tenon::builder {

// Picks tactics for each job, at each of the shapes to tune for. It shortlists by the back end's estimates,
// checks each candidate as soon as it is compiled, times the survivors alone, and then the best few inside
// the whole plan.
class Tuner {
 public:
  // Starts compiling. Chains that win take the place of their members in `lowered`.
  Tuner(const ir::Graph& graph, const Configured& model, lowering::Lowered& lowered, const Site& site);

  // False if earlier builds have settled everything.
  bool has_trials() const { return std::ranges::any_of(groups_, &Group::needs_trial); }

  runtime::Plan run() &&;

 private:
  Group& group_of(const ir::Task& task);
  void form_groups(std::vector<Group> earlier);
  void expect_trusted_result(Trial& trial, Group& group, int shape) const;

  void start_compiling();
  void hold_contests();
  void hold_if_it_fits(Contest& contest, Group& group) const;
  void hold(Contest& contest, Group& group) const;
  bool passes(Candidate& candidate, Trial& trial, Group& group) const;
  void drop(Group& group, const std::string& tactic, const std::string& reason) const;
  void keep_first_without_spills(Contest& contest, const Group& group) const;
  void replace_if_broken(Group& group) const;
  void choose_winners(runtime::Plan& plan) const;
  void refine(runtime::Plan& plan);

  const ir::Graph& graph_;
  const Configured& model_;
  lowering::Lowered& lowered_;
  const Site& site_;
  TuningCache cache_;
  std::vector<ir::Bindings> shapes_;  // The typical one first.
  std::optional<ChainChoice> chains_;
  std::vector<Group> groups_;
  std::map<Hash, size_t> positions_;  // Of the groups, by their tasks.
};

}  // namespace tenon::builder
