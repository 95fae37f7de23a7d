#include <algorithm>
#include <utility>

#include "linalg/linalg.h"
#include "posterior/blockwise/blockwise.h"
#include "posterior/blockwise/factors.h"
#include "posterior/blockwise/feature_gram.h"
#include "posterior/products_fit.h"
#include "posterior/running_sum.h"

namespace laplace::detail {
namespace {

/// In float32, rounding fills the softmax's null direction and the last layer's weakest features.
at::TensorOptions factor_options(const Piece& piece, const FitSetup& setup) {
  return piece.in_last_layer ? setup.options.dtype(at::kDouble) : setup.options;
}

/// Which of a block's [R, T] positions count towards the last layer's A, as [R, T].
Tensor kept_positions(const Jacobian& jacobian, std::int64_t positions) {
  const auto& kept = jacobian.kept;
  const bool one_for_each_term = positions == kept.size(1) * jacobian.copies;
  return one_for_each_term ? kept.repeat({1, jacobian.copies}) : kept.any(1, /*keepdim=*/true).expand({-1, positions});
}

/// The conjunction of two masks, where an undefined mask keeps everything.
Tensor both(const Tensor& a, const Tensor& b) {
  return !a.defined() ? b : !b.defined() ? a : a & b;
}

/// Adds xᵀx, or its diagonal if that is all the sum holds, for x [batch, n, side].
void add_to_factor(const Tensor& sum, const Tensor& x) {
  if (sum.dim() == 1) {
    linalg::add_squares(sum, x.flatten(0, 1));
  } else {
    linalg::add_gram(sum, x);
  }
}

class BlockwiseEstimator : public Estimator {
 public:
  BlockwiseEstimator(const FitSetup& setup, Blocks blocks)
      : pieces_(setup.selection->pieces), blocks_(blocks), is_fast_(setup.economy.fast), seed_(setup.seed) {
    for (const auto& piece : pieces_) {
      auto& sums = sums_.emplace_back();
      if (is_factored(piece, blocks)) {
        const auto [g, a] = factor_forms(piece, setup.economy);
        sums.left = {g.shape(), factor_options(piece, setup)};
        sums.right = {a.shape(), setup.options};
        sums.features = {a.side, setup.options.device()};
        sums.has_features = piece.in_last_layer && !a.is_diagonal();
        sums.positions = at::zeros({}, setup.options.dtype(at::kDouble));
      } else {
        sums.left = {{piece.count()}, setup.options};
      }
    }
  }

  void add_batch(const FitBatch& batch) override {
    const auto head = batch.unsampled_root != nullptr ? batch.linearization.final_head() : std::nullopt;
    if (!head) {
      Estimator::add_batch(batch);
      return;
    }
    batch.linearization.pull_back(batch.root, [&](Jacobian jacobian) {
      batch.has_added = true;
      jacobian.first_row = batch.first_row;
      add(without(std::move(jacobian), *head));
    });
    add_head(*head, *batch.unsampled_root);
  }

  void add(const Jacobian& jacobian) override {
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      const auto& block = jacobian.blocks[i];
      if (is_factored(pieces_[i], blocks_)) {
        add_factors(jacobian, i);
      } else if (block.form != Block::Form::zero) {
        add_diagonal(sums_[i].left.next(), block);
      }
    }
  }

  void add_head(const Head& head, const Cotangents& root) override {
    if (blocks_ == Blocks::diagonal) {
      const auto squares = root.squares().to(sums_.front().left.dtype());
      if (head.weight >= 0) {
        sums_[head.weight].left.next().add_(linalg::matmul(squares.t(), head.a.square()).reshape(-1));
      }
      if (head.bias >= 0) {
        sums_[head.bias].left.next().add_(squares.sum(0));
      }
      return;
    }
    for (const auto piece : {head.weight, head.bias}) {
      if (piece >= 0 && pieces_[piece].twin < 0) {
        const auto& sum = sums_[piece].left.next();
        const auto wide = sum.to(at::kDouble);
        if (sum.dim() == 1) {
          wide.add_(root.squares().sum(0));
        } else {
          root.add_to(wide);
        }
        sum.copy_(wide);
      }
    }
    if (head.weight >= 0) {
      const auto kept = both(root.kept().defined() ? root.kept().flatten() : Tensor(), head.unpadded);
      add_inputs(head.weight, head.a.unsqueeze(0), kept.defined() ? kept.unsqueeze(0) : kept, 1);
    }
  }

  Record take_sums() override {
    Record record;
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      const bool has_factors = is_factored(pieces_[i], blocks_);
      if (!has_factors || pieces_[i].twin < 0) {
        record.put(text("{}/{}", i, has_factors ? "g" : "diagonal"), sums_[i].left.take());
      }
      if (has_factors && pieces_[i].role == Piece::Role::matrix) {
        record.put(text("{}/a", i), sums_[i].has_features ? sums_[i].features.take() : sums_[i].right.take());
        record.put(text("{}/positions", i), sums_[i].positions);
      }
    }
    return record;
  }

 private:
  struct Sums {
    RunningSum left;  // G, or the diagonal
    RunningSum right;
    FeatureGram features;  // the last layer has this in place of `right`
    bool has_features = false;
    Tensor positions;
  };

  void add_factors(const Jacobian& jacobian, std::size_t i) {
    const auto& piece = pieces_[i];
    const auto& block = jacobian.blocks[i];
    const bool is_plain = block.form != Block::Form::zero && block.sites.empty();
    if (is_plain || (piece.twin >= 0 && block.sites != jacobian.blocks[piece.twin].sites)) {
      fail(ErrorCode::unsupported_network,
           "the network uses a layer's weights in another way on these rows than on the first ones, so they have no "
           "Kronecker factors; use the diag structure");
    }
    if (block.form == Block::Form::zero || piece.twin >= 0) {
      return;
    }
    const auto inputs = piece.count() / piece.features;
    const auto positions = block.positions();
    auto g = block.g;
    if (const auto some = positions_for(jacobian, i, piece.features, inputs); some.defined()) {
      g = cotangents_at(block, some) * std::sqrt(static_cast<double>(positions) / static_cast<double>(some.size(1)));
    }
    add_to_factor(sums_[i].left.next(), g.flatten(0, 1).to(sums_[i].left.dtype()));
    if (piece.role != Piece::Role::matrix || !jacobian.is_first) {
      return;
    }
    if (const auto some = positions_for(jacobian, i, inputs, piece.features); some.defined()) {
      const auto share = static_cast<double>(some.size(1)) / static_cast<double>(positions);
      add_inputs(i, inputs_at(block, some), block.unpadded.defined() ? block.unpadded.gather(1, some) : Tensor(),
                 1 / (share * static_cast<double>(jacobian.copies)));
      return;
    }
    const bool masked = piece.in_last_layer && jacobian.kept.defined();
    add_inputs(i, block.a(), both(masked ? kept_positions(jacobian, positions) : Tensor(), block.unpadded),
               1 / static_cast<double>(jacobian.copies));
  }

  /// The positions that a fast fit samples for the piece's factor [side, side]: [R, S]. Undefined if all are used.
  [[nodiscard]] Tensor positions_for(const Jacobian& jacobian, std::size_t piece, std::int64_t side,
                                     std::int64_t other_side) const {
    if (!is_fast_ || pieces_[piece].in_last_layer) {
      return {};
    }
    const auto& block = jacobian.blocks[piece];
    const auto some = sampled_positions(block.positions(), side, other_side, seed_, jacobian.first_row, jacobian.rows);
    return some.defined() ? linalg::upload(some, block.g.device()) : some;
  }

  /// Each vector of `a` [batch, n, I] counts `weight` times, if it is among those `kept` [batch, n].
  void add_inputs(std::size_t piece, Tensor a, const Tensor& kept, double weight) {
    auto& sums = sums_[piece];
    if (kept.defined()) {
      a = a.masked_fill(~kept.unsqueeze(2), 0);
      sums.positions.add_(kept.sum(), weight);
    } else {
      sums.positions.add_(static_cast<double>(a.size(0) * a.size(1)) * weight);
    }
    if (sums.has_features) {
      sums.features.add(weight == 1 ? a : a.to(at::kDouble) * std::sqrt(weight));
    } else {
      add_to_factor(sums.right.next(), weight == 1 ? a : a * std::sqrt(weight));
    }
  }

  const std::vector<Piece>& pieces_;
  Blocks blocks_;
  bool is_fast_;
  std::uint64_t seed_;
  std::vector<Sums> sums_;
};

/// A softmax has no curvature where all logits move together. Rounding leaves some, which large inputs would magnify.
void clear_flat_direction(const Eigenblock& block) {
  const auto& values = block.left_values;
  const auto alignment =
      block.left_vectors.select(1, 0).sum().square().item<double>() / static_cast<double>(values.numel());
  if (alignment > 1 - 1e-9 && values[0].item<double>() < 1e-12 * values[-1].item<double>()) {
    values[0].zero_();
  }
}

class BlockwiseFitter : public Fitter {
 public:
  BlockwiseFitter(FitSetup setup, Blocks blocks) : setup_(std::move(setup)), blocks_(blocks) {}

  [[nodiscard]] std::unique_ptr<Estimator> estimator() const override {
    return setup_.is_hessian ? hessian_diagonal_estimator(setup_)
                             : std::make_unique<BlockwiseEstimator>(setup_, blocks_);
  }

  std::shared_ptr<const FittedCurvature> end_pass(Record sums, Notes& notes) override {
    const auto& pieces = setup_.selection->pieces;
    const auto narrow = setup_.options.dtype().toScalarType();
    std::vector<Eigenblock> blocks(pieces.size());
    Tensors diagonals;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const auto& piece = pieces[i];
      const auto take = [&](std::string_view name, at::IntArrayRef shape) {
        return sums.take(text("{}/{}", i, name), shape);
      };
      auto& block = blocks[i];
      if (!is_factored(piece, blocks_)) {
        block.left_values = diagonals.emplace_back(take("diagonal", {piece.count()}).to(at::kCPU, narrow));
        require_finite(block.left_values);
        continue;
      }
      const auto [g, a] = factor_forms(piece, setup_.economy);
      if (piece.twin < 0) {
        plan(piece, g, take("g", g.shape()),
             {.values = &block.left_values,
              .vectors = &block.left_vectors,
              .dtype = piece.in_last_layer ? at::kDouble : narrow});
      }
      if (piece.role == Piece::Role::matrix) {
        block.positions = take("positions", {}).item<double>();
        plan(piece, a, take("a", a.shape()).div_(std::max(block.positions, 1e-9)),
             {.values = &block.right_values, .vectors = &block.right_vectors, .dtype = narrow});
      }
    }
    factorise();
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      if (pieces[i].in_last_layer && blocks[i].left_vectors.defined()) {
        clear_flat_direction(blocks[i]);
      }
    }
    if (setup_.is_hessian) {
      report_negative(at::cat(diagonals), "diagonal entries", setup_, notes);
    }
    return blockwise_curvature(std::move(blocks), setup_.selection, blocks_);
  }

 private:
  struct Result {
    Tensor* values;
    Tensor* vectors;
    at::ScalarType dtype;

    void set(const Eigenpairs& pairs) const {
      *values = pairs.values.to(at::kCPU, at::kDouble).clamp_min(0);
      *vectors = pairs.vectors.to(at::kCPU, dtype).contiguous();
    }
  };

  static void require_finite(const Tensor& diagonal) {
    if (!diagonal.max().isfinite().item<bool>()) {
      fail(ErrorCode::numerical, "the curvature is not finite; check the network's weights, and rescale its inputs");
    }
  }

  /// Small factors wait, to be factorised together. A large one is done at once, and its sum is freed.
  void plan(const Piece& piece, const FactorForm& form, const Tensor& sum, const Result& result) {
    if (form.is_diagonal()) {
      require_finite(sum);
      *result.values = sum.to(at::kCPU, at::kDouble);
      return;
    }
    if (form.is_truncated()) {
      result.set(truncated_eigenpairs(sum, form.rank, setup_.seed, result.dtype));
      return;
    }
    const auto side = form.side;
    const auto options = side <= 2048 ? setup_.options.dtype(at::kDouble) : factor_options(piece, setup_);
    waiting_.push_back(sum.to(options));
    results_.push_back(result);
    if (side > 128) {
      factorise();
    }
  }

  void factorise() {
    const auto pairs = linalg::eigh_each(std::exchange(waiting_, {}));
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      results_[i].set(pairs[i]);
    }
    results_.clear();
  }

  FitSetup setup_;
  Blocks blocks_;
  Tensors waiting_;
  std::vector<Result> results_;
};

}  // namespace

void add_diagonal(const Tensor& sum, const Block& block) {
  const auto outputs = block.g.size(3);
  if (block.form == Block::Form::summed) {
    linalg::add_squares(sum, to_dense(block).flatten(0, 1));
  } else if (block.form == Block::Form::lookup) {
    sum.view({-1, outputs}).index_add_(0, block.a().flatten(), merged_lookups(block).square_().sum(1).flatten(0, 1));
  } else if (block.positions() == 1) {
    const auto squares = linalg::squares_of_each(block.g.squeeze(2));
    sum.view({outputs, -1}).add_(linalg::matmul(squares.t(), block.a().squeeze(1).square()));
  } else {
    linalg::add_squared_products(sum.view({outputs, -1}), block.g, block.a());
  }
}

Footprint blockwise_footprint(const FitSetup& setup, Blocks blocks) {
  double entries = 0;
  double largest = 0;
  double cubes = 0;
  for (const auto& piece : setup.selection->pieces) {
    if (!is_factored(piece, blocks)) {
      entries += static_cast<double>(piece.count());
    } else if (piece.twin < 0) {
      const auto [g, a] = factor_forms(piece, setup.economy);
      for (const auto& form : {g, a}) {
        const auto side = static_cast<double>(form.side);
        const auto size = form.is_diagonal() ? side : side * side;
        entries += size;
        largest = std::max(largest, size);
        cubes += size * static_cast<double>(form.rank);
      }
    }
  }
  return {.estimator = 12 * entries,
          .peak = (12 * entries) + (32 * largest),
          .vectors = setup.is_hessian ? setup.selection->count() : 0,
          .cubes = cubes};
}

std::unique_ptr<Fitter> blockwise_fitter(const FitSetup& setup, Blocks blocks) {
  return std::make_unique<BlockwiseFitter>(setup, blocks);
}

}  // namespace laplace::detail
