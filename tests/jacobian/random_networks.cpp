#include "random_networks.h"

#include <array>
#include <map>
#include <random>

namespace laplace::test {
namespace {

namespace nn = torch::nn;

/// From a value [B, T, D], and the network's indices, to another value of that form.
using Step = std::function<Tensor(const Tensor& h, const Tensor& ids)>;
using Layer = std::function<Tensor(const Tensor& h)>;

constexpr std::int64_t vocabulary = 5;

/// Makes one step at a time, and keeps track of the T and D that they lead to.
class Steps {
 public:
  Steps(std::uint64_t seed, Parts& net)
      : random_(seed), net_(net), length_(size()), width_(size()), ids_length_(length_) {}

  [[nodiscard]] std::int64_t length() const { return length_; }
  [[nodiscard]] std::int64_t width() const { return width_; }
  std::int64_t below(std::int64_t end) {
    return static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(end));
  }

  std::pair<std::string, Step> next() {
    static const std::vector<std::pair<std::string, Step (Steps::*)()>> kinds{{"linear", &Steps::linear},
                                                                              {"linear", &Steps::linear},
                                                                              {"over_tokens", &Steps::over_tokens},
                                                                              {"convolution", &Steps::convolution},
                                                                              {"pointwise", &Steps::pointwise},
                                                                              {"view", &Steps::view},
                                                                              {"reuse", &Steps::reuse},
                                                                              {"broadcast", &Steps::broadcast},
                                                                              {"lookup", &Steps::lookup},
                                                                              {"gather", &Steps::gather},
                                                                              {"mask", &Steps::mask},
                                                                              {"routing", &Steps::routing},
                                                                              {"norm", &Steps::norm},
                                                                              {"sequence", &Steps::sequence},
                                                                              {"residual", &Steps::residual},
                                                                              {"across_batch", &Steps::across_batch}};
    const auto& [name, make] = kinds[below(std::ssize(kinds))];
    auto step = (this->*make)();
    return {name + std::to_string(variant_), std::move(step)};
  }

 private:
  std::int64_t size() { return 1 + below(4); }

  /// One of the `steps`, for kinds whose variants all keep the shape and make no weights of their own.
  Step one_of(const std::vector<Step>& steps) { return steps[variant_ = below(std::ssize(steps))]; }
  std::int64_t variant(std::int64_t count) { return variant_ = below(count); }

  Tensor weight(torch::IntArrayRef shape) { return net_.weight("w" + std::to_string(names_++), shape); }

  /// [outputs, inputs]: new, tied to an earlier one either way round, or a slice of a packed one.
  std::function<Tensor()> matrix(std::int64_t outputs, std::int64_t inputs) {
    const auto kind = below(6);
    if (const auto same = matrices_.find({outputs, inputs}); kind == 0 && same != matrices_.end()) {
      return [w = same->second] { return w; };
    }
    if (const auto turned = matrices_.find({inputs, outputs}); kind == 1 && turned != matrices_.end()) {
      return [w = turned->second] { return w.t(); };
    }
    if (kind == 2) {
      return [w = weight({2 * outputs, inputs}), half = below(2)] { return w.chunk(2)[half]; };
    }
    return [w = matrices_[{outputs, inputs}] = weight({outputs, inputs})] { return w; };
  }

  /// On the last axis of a tensor of any rank.
  Layer layer(std::int64_t outputs, std::int64_t inputs) {
    const auto w = matrix(outputs, inputs);
    const auto b = weight({outputs});
    const std::array<Layer, 4> forms{[=](const Tensor& h) { return torch::linear(h, w(), b); },
                                     [=](const Tensor& h) { return h.matmul(w().t()) + b; },
                                     [=](const Tensor& h) { return h.matmul(w().t()).add_(b); },
                                     [=](const Tensor& h) { return torch::einsum("...i,oi->...o", {h, w()}) - b; }};
    return forms[below(7) % 4];
  }

  Step linear() {
    const auto outputs = size();
    const auto f = layer(outputs, std::exchange(width_, outputs));
    return one_of({[=](const Tensor& h, const Tensor&) { return f(h).tanh(); },
                   [=](const Tensor& h, const Tensor&) { return f(h.flatten(0, 1)).unflatten(0, {h.size(0), -1}); },
                   [=](const Tensor& h, const Tensor&) {  // time comes first
                     return f(h.transpose(0, 1).flatten(0, 1)).unflatten(0, {h.size(1), -1}).transpose(0, 1);
                   },
                   [=](const Tensor& h, const Tensor&) {  // two views of each example in one batch
                     const auto both = f(torch::cat({h, h.flip(1).sin()})).chunk(2);
                     return both[0] * both[1].cos();
                   }});
  }

  Step over_tokens() {
    const auto outputs = size();
    const auto w = matrix(outputs, std::exchange(length_, outputs));
    return one_of({[=](const Tensor& h, const Tensor&) { return w().matmul(h); },
                   [=](const Tensor& h, const Tensor&) { return torch::linear(h.mT(), w()).mT().sin(); }});
  }

  Step convolution() {
    const auto groups = variant(3) == 0 ? width_ : 1;
    const auto taps = variant_ == 1 ? 1 : 3;
    const auto w = weight({width_, width_ / groups, taps});
    const auto b = weight({width_});
    return
        [=](const Tensor& h, const Tensor&) { return torch::conv1d(h.mT(), w, b, 1, taps / 2, 1, groups).mT().tanh(); };
  }

  Step pointwise() {
    return one_of({[](const Tensor& h, const Tensor&) { return h.relu() + h / 4; },
                   [](const Tensor& h, const Tensor&) { return (h + 0.5).tanh_(); },
                   [](const Tensor& h, const Tensor&) { return h * h.sigmoid(); },
                   [](const Tensor& h, const Tensor&) {
                     auto copy = h.clone();
                     copy.select(2, 0).mul_(2);
                     return copy;
                   }});
  }

  Step view() {
    if (variant(4) < 2) {
      std::swap(length_, width_);
    }
    const std::array<Step, 4> forms{
        [](const Tensor& h, const Tensor&) { return h.mT(); },
        [](const Tensor& h, const Tensor&) { return h.reshape({h.size(0), h.size(2), h.size(1)}); },
        [](const Tensor& h, const Tensor&) { return h.permute({2, 0, 1}).contiguous().permute({1, 2, 0}); },
        [](const Tensor& h, const Tensor&) { return h.unsqueeze(1).expand({-1, 2, -1, -1}).sum(1) / 2; }};
    return forms[variant_];
  }

  /// Positions that serve twice, or another's turn.
  Step reuse() {
    return one_of({[](const Tensor& h, const Tensor&) { return torch::cat({h.slice(1, 0, -1), h.slice(1, 0, 1)}, 1); },
                   [](const Tensor& h, const Tensor&) { return h.roll(1, 1); },
                   [](const Tensor& h, const Tensor&) { return h.flip(1); },
                   [](const Tensor& h, const Tensor&) { return h.slice(1, -1).expand_as(h) + h; },
                   [](const Tensor& h, const Tensor&) {
                     return torch::constant_pad_nd(h, {0, 0, 1, 0}).unfold(1, 2, 1).mean(3);
                   }});
  }

  Step broadcast() {
    if (variant(5) == 4) {
      ++length_;
      return [token = weight({1, 1, width_})](const Tensor& h, const Tensor&) {
        return torch::cat({token.expand({h.size(0), -1, -1}), h}, 1);
      };
    }
    const std::array<std::vector<std::int64_t>, 4> shapes{{{width_}, {length_, 1}, {1, length_, width_}, {}}};
    const auto w = weight(shapes[variant_]);
    if (below(2) == 0) {
      return [=](const Tensor& h, const Tensor&) { return h * w; };
    }
    return [=](const Tensor& h, const Tensor&) { return (w + h).sin(); };
  }

  Step lookup() {
    const auto table = weight({vocabulary + length_, width_});
    const bool has_ids = length_ == ids_length_;
    const auto positions = [=](const Tensor& h) { return torch::arange(h.size(1), torch::kLong); };
    return one_of({[=](const Tensor& h, const Tensor&) { return h + torch::embedding(table, positions(h)); },
                   [=](const Tensor& h, const Tensor&) { return h * torch::embedding(table, positions(h)); },
                   [=](const Tensor& h, const Tensor&) {
                     return h + torch::embedding(table, positions(h).expand({h.size(0), -1}));
                   },
                   [=](const Tensor& h, const Tensor& ids) {
                     return h + torch::embedding(table, has_ids ? ids : ids.slice(1, 0, 1));
                   },
                   [=](const Tensor& h, const Tensor& ids) { return h + table.index({ids.slice(1, 0, 1)}); }});
  }

  Step gather() {
    // Ties between tokens, as copies of one have, would be broken by rounding.
    const auto scores = [](const Tensor& h) { return h.select(2, 0) + (torch::arange(h.size(1), h.options()) / 1e3); };
    return one_of(
        {[=](const Tensor& h, const Tensor&) {
           return h.gather(1, scores(h).argsort(/*stable=*/true, 1, false).unsqueeze(2).expand_as(h));
         },
         [=](const Tensor& h, const Tensor&) {
           return h + h.index({torch::arange(h.size(0)), scores(h).argmax(1)}).unsqueeze(1);
         },
         [](const Tensor& h, const Tensor&) { return h.index_select(1, torch::arange(h.size(1)).div(2, "floor")); },
         [](const Tensor& h, const Tensor& ids) {
           return h.scatter_add(1, ids.slice(1, 0, 1).remainder(h.size(1)).unsqueeze(2).expand({-1, 1, h.size(2)}),
                                h.slice(1, 0, 1).sin());
         }});
  }

  Step mask() {
    return one_of({[](const Tensor& h, const Tensor&) { return torch::where(h > 0.1, h, h.sin() / 2); },
                   [](const Tensor& h, const Tensor& ids) {
                     return h + h.masked_fill((ids.slice(1, 0, 1) == 0).unsqueeze(2), 1).cumsum(1);
                   },
                   [](const Tensor& h, const Tensor&) { return h.clone().index_put_({h > 0.9}, 0.5) + h; },
                   [](const Tensor& h, const Tensor& ids) {  // a path between tokens that only some rows open
                     return h + (h.mean(1, true) * (ids.slice(1, 0, 1) == 1).unsqueeze(2));
                   }});
  }

  Step routing() {
    const auto first = layer(width_, width_);
    const auto second = layer(width_, width_);
    return one_of({[=](const Tensor& h, const Tensor&) {
                     const auto rows = h.flatten(0, 1);
                     const auto high = rows.select(1, 0) > 0.3;
                     auto routed = torch::zeros_like(rows).index_put_({high}, first(rows.index({high})));
                     return routed.index_put_({~high}, second(rows.index({~high}))).view(h.sizes());
                   },
                   [=](const Tensor& h, const Tensor& ids) {
                     const auto order = ids.select(1, 0).argsort(/*stable=*/true, 0, false);
                     return first(h.index_select(0, order)).index_select(0, order.argsort()) * second(h).cos();
                   },
                   [=](const Tensor& h, const Tensor& ids) {  // a layer that runs only if some row asks for it
                     const auto rare = (ids.select(1, 0) == 4).nonzero().view(-1);
                     return rare.numel() == 0 ? first(h) : first(h).index_add(0, rare, second(h.index_select(0, rare)));
                   },
                   [=](const Tensor& h, const Tensor& ids) {
                     Tensors rows;
                     for (std::int64_t row = 0; row < h.size(0); ++row) {
                       rows.push_back((ids[row][0].item<std::int64_t>() > 2 ? first : second)(h[row]));
                     }
                     return torch::stack(rows);
                   }});
  }

  Step norm() {
    const auto gain = weight({width_});
    const auto shift = weight({width_});
    const auto ones = torch::ones({width_}, torch::kDouble);
    return one_of(
        {[=](const Tensor& h, const Tensor&) { return h + torch::layer_norm(h, {h.size(2)}, gain, shift, 0.1); },
         [=](const Tensor& h, const Tensor&) {
           return torch::batch_norm(h.mT(), gain, shift, ones, ones, false, 0, 0.1, false).mT();
         },
         [=](const Tensor& h, const Tensor&) { return h + torch::group_norm(h.mT(), 1, gain, shift, 0.1).mT(); }});
  }

  Step sequence() {
    if (variant(3) == 0) {
      const bool batch_first = below(2) == 0;
      auto gru =
          net_.add("gru" + std::to_string(names_++), nn::GRU(nn::GRUOptions(width_, width_).batch_first(batch_first)));
      return [=](const Tensor& h, const Tensor&) mutable {
        return batch_first ? std::get<0>(gru(h)) : std::get<0>(gru(h.transpose(0, 1))).transpose(0, 1);
      };
    }
    const auto query = layer(width_, width_);
    if (variant_ == 1) {
      return [=](const Tensor& h, const Tensor&) {
        return torch::scaled_dot_product_attention(query(h), h, h, {}, 0, true);
      };
    }
    return [=](const Tensor& h, const Tensor&) {  // a recurrence by hand, from a state of zeros
      Tensors states{torch::zeros_like(h.select(1, 0))};
      for (const auto& token : h.unbind(1)) {
        states.push_back((query(states.back()) + token).tanh());
      }
      return torch::stack(states, 1).slice(1, 1);
    };
  }

  Step residual() {
    const auto f = layer(width_, width_);
    return one_of({[=](const Tensor& h, const Tensor&) { return h + f(h).tanh(); },
                   [=](const Tensor& h, const Tensor&) { return f(f(h).sin()); },
                   [=](const Tensor& h, const Tensor&) { return h * f(h.mean(1, true)).sigmoid(); },
                   [=](const Tensor& h, const Tensor&) { return h + f(torch::ones({h.size(2)}, h.options())); }});
  }

  /// Rows that affect each other where their indices are equal. Alone, which is how a row counts, nothing is added.
  Step across_batch() {
    return one_of({[](const Tensor& h, const Tensor& ids) {
                     const auto group = ids.select(1, 0);
                     const auto sums = h.new_zeros({vocabulary, h.size(1), h.size(2)}).index_add(0, group, h);
                     return sums.index({group});
                   },
                   [](const Tensor& h, const Tensor& ids) {
                     const auto same = (ids.slice(1, 0, 1) == ids.select(1, 0)).to(h.dtype());
                     return same.mm(h.flatten(1)).view(h.sizes());
                   },
                   [](const Tensor& h, const Tensor&) { return h.flip(0).flip(0); }});
  }

  std::mt19937_64 random_;
  Parts& net_;
  std::int64_t length_;
  std::int64_t width_;
  std::int64_t ids_length_;
  std::int64_t variant_ = 0;
  int names_ = 0;
  std::map<std::pair<std::int64_t, std::int64_t>, Tensor> matrices_;
};

}  // namespace

RandomNetwork random_network(std::uint64_t seed) {
  torch::manual_seed(seed);
  RandomNetwork network{.c = {.likelihood = Likelihood::regression}, .steps = {}};
  auto& c = network.c;
  Steps maker(seed, *c.net);
  network.length = maker.length();
  const auto width = maker.width();

  std::vector<Step> steps;
  for (auto count = 1 + maker.below(6); count > 0; --count) {
    auto [name, step] = maker.next();
    network.steps += name + " ";
    steps.push_back(std::move(step));
  }
  auto head = c.net->add("head", nn::Linear(maker.width(), 1 + maker.below(2)));
  const auto ending = maker.below(4);
  network.steps += "ending" + std::to_string(ending);
  c.forward = [=](const Tensors& inputs) mutable {
    auto h = inputs[0];
    for (const auto& step : steps) {
      h = step(h, inputs[1]);
    }
    if (ending == 0) {
      return head(h.mean(1));
    }
    const auto output = head(h);
    return ending == 1 ? torch::cat({output.slice(1, 1), output.slice(1, -1)}, 1) : output;
  };
  c.complete([&](std::int64_t rows) {
    return Tensors{torch::randn({rows, network.length, width}, torch::kDouble),
                   torch::randint(vocabulary, {rows, network.length})};
  });
  return network;
}

}  // namespace laplace::test
