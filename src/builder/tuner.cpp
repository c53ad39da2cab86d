#include "builder/tuner.h"

#include <cmath>
#include <map>

#include "base/archive.h"
#include "base/error.h"
#include "builder/refinement.h"
#include "builder/shortlist.h"
#include "builder/size_search.h"

namespace tenon::builder {
namespace {

// Even the longest plan is tuned at the typical shape and at both ends of its range.
constexpr size_t kFewestShapes = 3;

// All but the first are compiled only if those before them spill.
constexpr size_t kShortlistedForAbsent = 8;

// The multiply-adds that the plain tactic does in some hundredths of a second.
constexpr int64_t kQuickOnGpu = int64_t{1} << 33;
constexpr int64_t kQuickOnHost = int64_t{1} << 27;

// What timing a whole plan decides, besides tactics.
struct PlanSettings {
  bool runs_branches_side_by_side = true;
  std::vector<runtime::TunedShape> tuned_shapes;
  TENON_FIELDS(runs_branches_side_by_side, tuned_shapes)
};

// The message if `attempt` throws.
std::optional<std::string> error_of(const std::function<void()>& attempt) {
  try {
    attempt();
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

// The logarithm of the time lost, over all shapes, if only tactics with this packing may run.
double loss_with(const std::string& packing, const Group& group) {
  // A guess, for a shape that must make do with a neighbour's tactic.
  constexpr double kSlowdownWithoutCandidate = 1.5;
  double loss = 0;
  for (const Contest& contest : group.contests) {
    const auto best = std::ranges::find(
        contest.candidates, packing, [](const Candidate& candidate) { return packing_of(candidate.tactic); });
    if (best == contest.candidates.end()) {
      loss += std::log(kSlowdownWithoutCandidate);
    } else if (best != contest.candidates.begin()) {
      loss += std::log(best->seconds / contest.candidates.front().seconds);
    }
  }
  return loss;
}

// Weights are stored once, so all of a step's tactics must want them alike.
void settle_on_one_packing(Group& group) {
  if (group.contests.front().candidates.empty())
    throw check_failed("no tactic is left for a chain of steps that an earlier build chose. Clear the cache");
  const auto loss = [&](const Candidate& candidate) {
    return loss_with(packing_of(candidate.tactic), group);
  };
  const std::string packing =
      packing_of(std::ranges::min_element(group.contests.front().candidates, {}, loss)->tactic);
  for (Contest& contest : group.contests) {
    std::erase_if(contest.candidates,
                  [&](const Candidate& candidate) { return packing_of(candidate.tactic) != packing; });
  }
  std::erase_if(group.contests, [](const Contest& contest) { return contest.candidates.empty(); });
}

}  // namespace

Tuner::Tuner(const ir::Graph& graph, const Configured& model, lowering::Lowered& lowered, const Site& site)
    : graph_(graph), model_(model), lowered_(lowered), site_(site), cache_(site) {
  form_groups({});
  Effort effort = Effort::of(site.options);
  const size_t affordable = effort.contests / std::max<size_t>(groups_.size(), 1);
  shapes_ = model.shapes_to_tune(effort.contests == 0 ? 1 : std::max(kFewestShapes, affordable));
  if (shapes_.size() > affordable) effort.shortlisted_elsewhere /= 2;
  std::erase_if(shapes_, [&, typical = shapes_.front()](const ir::Bindings& shape) {
    return shape != typical && !can_run_at(graph, shape);
  });

  chains_.emplace(lowered, shapes_, cache_, site);
  form_groups({});
  for (const lowering::Chain& chain : chains_->undecided()) {
    if (positions_.try_emplace(hash_of_task(chain.job.task), groups_.size()).second)
      groups_.push_back({chain.job});
    group_of(chain.job.task).is_compared = true;
    for (const int member : chain.members) group_of(lowered.jobs[member].task).is_compared = true;
  }

  effort.share_among(groups_.size());
  if (site.workshop.absent) effort.shortlisted = kShortlistedForAbsent;
  const auto prepare = [&](int64_t position, int /*thread*/) {
    Group& group = groups_[position];
    group.key = cache_.key_of(group.job.task, shapes_);
    shortlist(group, group.job.task, shapes_, effort, cache_, site);
    if (group.job.stages.empty() || !group.needs_trial) return;
    group.plain = {};
    for (const lowering::Job& stage : group.job.stages)
      group.plain_stages.push_back({site.workshop.compiler.tactics(stage.task, shapes_.front()).front()});
  };
  site.log().timed("shortlisting", [&] { site.pool.for_each(std::ssize(groups_), prepare); });
  start_compiling();
}

Group& Tuner::group_of(const ir::Task& task) { return groups_[positions_.at(hash_of_task(task))]; }

// One for each different task among the jobs. What `earlier` groups have learnt is kept.
void Tuner::form_groups(std::vector<Group> earlier) {
  const std::map<Hash, size_t> known = std::exchange(positions_, {});
  groups_.clear();
  // Products take the longest to compile, so they go first.
  for (const bool takes_products : {true, false}) {
    for (int position = 0; position < std::ssize(lowered_.jobs); ++position) {
      const lowering::Job& job = lowered_.jobs[position];
      if ((job.task.multiply_adds() != 0) != takes_products) continue;
      const auto [entry, is_new] = positions_.try_emplace(hash_of_task(job.task), groups_.size());
      if (is_new) {
        groups_.push_back(earlier.empty() ? Group{job} : std::move(earlier[known.at(entry->first)]));
        groups_.back().jobs.clear();
      }
      groups_[entry->second].jobs.push_back(position);
    }
  }
}

// In the order of the trials. Shapes share most of their kernels, so they take turns: a thread that met a
// source which another is compiling would only wait.
void Tuner::start_compiling() {
  for (int shape = 0; shape < std::ssize(shapes_); ++shape) {
    for (Group& group : groups_) {
      Contest* contest = group.contest_at(shape);
      if (contest == nullptr) continue;
      if (shape == 0 && group.needs_trial) {
        for (Candidate& trusted : group.trusted()) trusted.kernel = site_.ahead(trusted.tactic.compile);
        group.constants.prepare(graph_, group.job, group.plain.tactic, site_);
      }
      for (Candidate& candidate : contest->candidates) {
        candidate.kernel = site_.ahead(candidate.tactic.compile);
        if (!group.needs_trial) break;
        group.constants.prepare(graph_, group.job, candidate.tactic, site_);
      }
    }
  }
}

runtime::Plan Tuner::run() && {
  const Log& log = site_.log();
  log.timed("compiling and trials", [&] { hold_contests(); });
  runtime::Plan plan = log.timed("arranging the weights", [&] {
    std::vector<backends::Tactic> tactics(lowered_.jobs.size());
    for (const Group& group : groups_) {
      for (const int job : group.jobs) tactics[job] = group.contests.front().candidates.front().tactic;
    }
    return assemble(graph_, model_.symbols, lowered_, tactics, site_.pool);
  });
  for (const ir::Bindings& shape : shapes_) plan.tuned_shapes.push_back({shape});
  plan.chains = chains_->applied();
  choose_winners(plan);
  // Only on a GPU do steps overlap, so that one's speed depends on its neighbours.
  if (Effort::of(site_.options).tried_in_plan > 1 && !site_.is_on_host())
    log.timed("tuning the whole plan", [&] { refine(plan); });
  for (const Group& group : groups_) remember_winners(group, cache_);
  return plan;
}

void Tuner::hold_contests() {
  int64_t total = 0;
  for (const Group& group : groups_) total += std::ssize(group.contests);
  int64_t done = 0;
  double seconds_waited = 0;
  for (int shape = 0; shape < std::ssize(shapes_); ++shape) {
    for (Group& group : groups_) {
      Contest* contest = group.contest_at(shape);
      if (contest == nullptr) continue;
      const Stopwatch wait;
      if (site_.workshop.absent) keep_first_without_spills(*contest, group);
      for (const Candidate& candidate : contest->candidates) candidate.kernel.wait();
      seconds_waited += wait.seconds();
      if (group.needs_trial) hold_if_it_fits(*contest, group);
      if (contest == &group.contests.back()) group.constants = {};
      site_.log().progress("tuning", ++done, total);
    }
  }
  if (!chains_->undecided().empty()) {
    chains_->decide(std::bind_front(&Tuner::group_of, this));
    form_groups(std::move(groups_));
  }
  for (Group& group : groups_) group.needs_trial ? settle_on_one_packing(group) : replace_if_broken(group);
  site_.log().debug("{} different tasks at {} shapes; the trials waited {:.2f} s for the compiler",
                    groups_.size(), shapes_.size(), seconds_waited);
}

// Estimates do not know of spills. If all spill, the first stays.
void Tuner::keep_first_without_spills(Contest& contest, const Group& group) const {
  std::vector<Candidate>& candidates = contest.candidates;
  for (Candidate& candidate : candidates) {
    if (!candidate.kernel.valid()) candidate.kernel = site_.ahead(candidate.tactic.compile);
    bool spills = false;
    const auto error = error_of([&] { spills = candidate.kernel.get().spills; });
    // A broken first is left to replace_if_broken. A later one must not displace one that works.
    if (error && &candidate != &candidates.front()) {
      site_.log().warn("passed over the tactic '{}' for {}: {}", candidate.tactic.name,
                       graph_.describe(group.job.sources), *error);
    } else if (!spills) {
      candidates = {candidate};
      return;
    }
  }
  candidates.resize(1);
  site_.log().info("on {}, the tactic '{}' for {} spills registers", site_.target().target,
                   candidates.front().tactic.name, graph_.describe(group.job.sources));
}

// A trial holds a step's output twice, and so may need more memory than the whole plan. The estimates then
// decide, and the verification is the first to see the winner run.
void Tuner::hold_if_it_fits(Contest& contest, Group& group) const {
  try {
    hold(contest, group);
  } catch (const backends::OutOfMemory& error) {
    site_.log().info("{} is not tuned: {}", graph_.describe(group.job.sources), error.what());
    std::vector<Candidate>& untried = contest.candidates;
    std::erase_if(untried, [](const Candidate& candidate) { return candidate.has_failed; });
    if (untried.empty()) untried.push_back(group.plain);
    untried.resize(group.job.stages.empty() ? 1 : 0);
    group.lost_a_tactic = true;
  }
}

void Tuner::hold(Contest& contest, Group& group) const {
  for (Candidate& trusted : group.trusted()) {
    if (trusted.executable != nullptr) continue;
    trusted.executable = with_context(
        fmt::format("the tactic '{}' for {} failed", trusted.tactic.name, graph_.describe(group.job.sources)),
        [&] { return site_.device().load(trusted.kernel.get()); });
  }
  const lowering::Job& job = group.job;
  const ir::Bindings& shape = shapes_[contest.shape];
  if (ir::product(job.task.output().shape).evaluate(shape) == 0) return;
  Trial trial(graph_, job, group.constants, shape, site_);
  expect_trusted_result(trial, group, contest.shape);

  const ir::Sources first_layer(job.sources.begin(), job.sources.begin() + (job.sources.empty() ? 0 : 1));
  const std::string title =
      graph_.describe(first_layer) + (shapes_.size() > 1 ? fmt::format(" at {}", bracketed(shape)) : "");
  std::vector<Candidate> survivors;
  for (Candidate& candidate : contest.candidates) {
    if (!passes(candidate, trial, group)) continue;
    if (contest.candidates.size() > 1 || (group.is_compared && site_.options.effort > 0)) {
      candidate.seconds = trial.seconds(candidate.tactic, *candidate.executable);
      site_.log().debug("{}: {}: {:.2f} us, estimated {:.2f}", title, candidate.tactic.name,
                        candidate.seconds * 1e6, candidate.tactic.estimated_seconds * 1e6);
    }
    survivors.push_back(candidate);
  }
  if (survivors.empty() && contest.shape == 0 && group.job.stages.empty()) survivors.push_back(group.plain);
  std::ranges::stable_sort(survivors, {}, &Candidate::seconds);
  contest.candidates = std::move(survivors);
}

// What candidates must agree with. Where the plain tactic would take long, and the shape is not the typical
// one, the winner there stands in for it.
void Tuner::expect_trusted_result(Trial& trial, Group& group, int shape) const {
  if (!group.plain_stages.empty()) {
    std::vector<const backends::Executable*> stages;
    for (const Candidate& stage : group.plain_stages) stages.push_back(stage.executable.get());
    return trial.expect_result_of(stages);
  }
  const int64_t quick = site_.is_on_host() ? kQuickOnHost : kQuickOnGpu;
  const bool is_quick = group.job.task.multiply_adds().evaluate(shapes_[shape]) <= quick;
  const Candidate& winner = group.contests.front().candidates.front();
  const Candidate& trusted = shape == 0 || is_quick || winner.executable == nullptr ? group.plain : winner;
  trial.expect_result_of(trusted.tactic, *trusted.executable);
}

bool Tuner::passes(Candidate& candidate, Trial& trial, Group& group) const {
  const std::string& name = candidate.tactic.name;
  std::optional<std::string> error = error_of([&] { candidate.kernel.get(); });
  if (!error) {
    cache_.begin_launch(group.key, name);
    try {
      candidate.executable = site_.device().load(candidate.kernel.get());
      trial.check(candidate.tactic, *candidate.executable);
    } catch (const backends::OutOfMemory&) {
      cache_.end_launch(group.key, name);  // That is not held against the tactic.
      throw;
    } catch (const Error& failure) {
      error = failure.what();
      // If the device is lost, waiting for it throws, and the journal keeps the blame.
      cache_.blame_launch(group.key, name);
      with_context(fmt::format("the tactic '{}' for {} faulted, and the next build will avoid it", name,
                               graph_.describe(group.job.sources)),
                   [&] { site_.stream.synchronize(); });
    }
    cache_.end_launch(group.key, name);
  }
  candidate.has_failed = error.has_value();
  if (error) drop(group, name, *error);
  return !error;
}

void Tuner::drop(Group& group, const std::string& tactic, const std::string& reason) const {
  const std::string what = fmt::format("the tactic '{}' for {}", tactic, graph_.describe(group.job.sources));
  if (site_.options.strict || tactic == group.plain.tactic.name)
    throw check_failed("{} failed: {}", what, reason);
  site_.log().warn("dropped {}: {}", what, reason);
  group.lost_a_tactic = true;
}

// For a group without trials, whose only candidates may not compile.
void Tuner::replace_if_broken(Group& group) const {
  for (const Contest& contest : group.contests) {
    const Candidate& only = contest.candidates.front();
    if (const auto error = error_of([&] { only.kernel.get(); })) drop(group, only.tactic.name, *error);
  }
  if (!group.lost_a_tactic) return;
  group.plain.kernel = site_.ahead(group.plain.tactic.compile);
  group.contests = {{0, {group.plain}}};
}

void Tuner::choose_winners(runtime::Plan& plan) const {
  for (const Group& group : groups_) {
    std::vector<Choice> choices;
    for (const Contest& contest : group.contests) {
      const Candidate& winner = contest.candidates.front();
      choices.push_back({winner.tactic, winner.kernel.get(), shapes_[contest.shape]});
    }
    for (const int job : group.jobs) give_tactics(plan.steps[job], lowered_.jobs[job].task, choices);
  }
}

void Tuner::refine(runtime::Plan& plan) {
  std::string all_keys;
  for (const Group& group : groups_) all_keys += fmt::format("{}{}", group.key, bracketed(group.jobs));
  if (const auto known = cache_.recall<PlanSettings>(hash_of(all_keys))) {
    plan.runs_branches_side_by_side = known->runs_branches_side_by_side;
    plan.tuned_shapes = known->tuned_shapes;
    return;
  }
  refine_in_plan(plan, groups_, site_);
  choose_winners(plan);
  cache_.remember(hash_of(all_keys), PlanSettings{plan.runs_branches_side_by_side, plan.tuned_shapes});
}

}  // namespace tenon::builder
