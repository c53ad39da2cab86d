#pragma once

#include <memory>
#include <vector>

#include "builder/assembly.h"
#include "builder/site.h"
#include "builder/tuning_cache.h"

namespace tenon::builder {

// Picks a tactic for each job: it shortlists by the back end's estimates, compiles in parallel, checks each
// candidate against the plain tactic, times the survivors alone, and then the best few inside the whole plan.
class Tuner {
 public:
  Tuner(const ir::Graph& graph, const std::vector<runtime::Symbol>& symbols, const lowering::Lowered& lowered,
        const Site& site);

  runtime::Plan run() &&;

 private:
  struct Candidate {
    Choice choice;
    std::unique_ptr<backends::Executable> executable;
    double seconds = 0;
    std::string failure;
  };

  // Jobs with equal tasks, which are tuned once.
  struct Group {
    Hash key;
    std::vector<int> jobs;
    Candidate plain;                    // Compiled only if there is something to check.
    std::vector<Candidate> candidates;  // After the trials, the fastest is first.
    bool needs_trial = false;
    bool lost_a_tactic = false;  // Then its winner is not cached, since the next build may fare better.
  };

  void shortlist(Group& group) const;
  void compile_all();
  void try_candidates(Group& group) const;
  void drop(Group& group, const std::string& tactic, const std::string& reason) const;
  void refine_in_plan(runtime::Plan& plan);
  runtime::Plan assemble_best() const;

  const ir::Graph& graph_;
  const std::vector<runtime::Symbol>& symbols_;
  const lowering::Lowered& lowered_;
  const Site& site_;
  TuningCache cache_;
  ir::Bindings typical_;
  std::vector<Group> groups_;
};

}  // namespace tenon::builder
