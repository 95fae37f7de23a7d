#include "model/live/evaluation_mode.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace laplace::detail {
namespace {

using ModulePointer = std::shared_ptr<torch::nn::Module>;

// Which modules are in evaluation mode on whose behalf. One for the process, because two Models can share modules.
class ModeKeeper {
 public:
  static std::shared_ptr<void> hold(const ModulePointer& root) {
    static const auto keeper = std::make_shared<ModeKeeper>();
    auto* held = keeper->acquire(root);
    return {held, [owner = keeper](Hold* hold) { owner->release(*hold); }};
  }

 private:
  struct Hold {
    std::vector<ModulePointer> modules;  // parents before their children
    std::unordered_map<const torch::nn::Module*, bool> was_training;
    std::int64_t tokens = 0;
  };

  Hold* acquire(const ModulePointer& root) {
    const std::scoped_lock lock(mutex_);
    auto hold = std::ranges::find(holds_, root, [](const Hold& each) { return each.modules.front(); });
    if (hold == holds_.end()) {
      hold = holds_.insert(hold, new_hold(root));
    }
    if (std::ranges::any_of(hold->modules, &torch::nn::Module::is_training)) {
      try {
        root->eval();
      } catch (...) {
        restore_idle();
        throw;
      }
    }
    ++hold->tokens;
    return &*hold;
  }

  void release(Hold& hold) {
    const std::scoped_lock lock(mutex_);
    --hold.tokens;
    restore_idle();
  }

  [[nodiscard]] Hold new_hold(const ModulePointer& root) const {
    Hold hold{root->modules(/*include_self=*/false), {}};
    hold.modules.insert(hold.modules.begin(), root);
    for (const auto& module : hold.modules) {
      const auto holds_it = [&](const Hold& other) { return other.was_training.contains(module.get()); };
      const auto earlier = std::ranges::find_if(holds_, holds_it);
      hold.was_training.emplace(
          module.get(), earlier != holds_.end() ? earlier->was_training.at(module.get()) : module->is_training());
    }
    return hold;
  }

  // train() reaches every descendant, so a hold waits for all those that it shares a module with.
  void restore_idle() {
    for (auto hold = holds_.begin(); hold != holds_.end();) {
      const auto is_in_the_way = [&](const Hold& other) {
        return other.tokens > 0 && std::ranges::any_of(hold->modules, [&](const auto& module) {
                 return other.was_training.contains(module.get());
               });
      };
      if (std::ranges::any_of(holds_, is_in_the_way)) {
        ++hold;
        continue;
      }
      for (const auto& module : hold->modules) {
        if (const bool mode = hold->was_training.at(module.get()); module->is_training() != mode) {
          module->train(mode);
        }
      }
      hold = holds_.erase(hold);
    }
  }

  std::mutex mutex_;
  std::list<Hold> holds_;
};

}  // namespace

std::shared_ptr<void> hold_in_evaluation_mode(const ModulePointer& root) {
  return ModeKeeper::hold(root);
}

}  // namespace laplace::detail
