#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/ops.h"

namespace laplace::detail {

struct Picked;

/// The gradients of R × K scalars with respect to `size` weights, in factored form. Each of the R rows is an example,
/// or one term of an example; each of the K columns is a cotangent; T counts the positions at which the weights act.
struct Block {
  enum class Form : std::uint8_t {
    zero,    ///< The weights took no part.
    outer,   ///< Σ over t of g[r, k, t] a[r, t]ᵀ, a matrix [O, I].
    summed,  ///< Σ over t of g[r, k, t]. With T = 1 these are plain gradients.
    lookup,  ///< g[r, k, t] added to row a[r, t] of a matrix [size / O, O].
  };

  Form form = Form::zero;
  std::int64_t size = 0;
  Tensor g{};                        ///< [R, K, T, O].
  std::function<Tensor()> a{};       ///< [R, T, I], or int64 [R, T]. Made on each call, since patches are large.
  std::vector<std::size_t> sites{};  ///< Blocks with the same sites have the same g. Empty for plain gradients.
  std::shared_ptr<const Picked> picked{};
  Tensor unpadded{};  ///< bool [R, T]: the positions that are not padding. Undefined if all count.
  /// If it is not null, a way to inputs_at that does not make all of `a`.
  std::function<Tensor(const Tensor& positions)> some_of_a{};

  static Block plain(const Tensor& gradients);  ///< From [R, K, size].
  [[nodiscard]] Block with(Tensor new_g, const Tensor& new_a) const;
  [[nodiscard]] std::int64_t positions() const { return g.size(2); }
};

/// Where the plain gradients `g` came from, if they are some of one block's.
struct Picked {
  Tensor g;
  Block source;
  Tensor indices;
};

/// [R, K, size].
Tensor to_dense(const Block& block);
/// The gradients of the weights at `indices` alone: [R, K, indices].
Tensor gather(const Block& block, const Tensor& indices);
/// The same as a block, which remembers its source.
Block pick(const Block& block, const Tensor& indices);
/// The product with each of `vectors` [S, size]: [R, K, S].
Tensor times(const Block& block, const Tensor& vectors);
/// The sum of the gradients, weighted by each of `weights` [R, K, S]: [S, size].
Tensor transposed_times(const Block& block, const Tensor& weights);

/// An outer block's a at each row's own `positions` [R, S]: [R, S, I].
Tensor inputs_at(const Block& block, const Tensor& positions);
/// A block's g at each row's own `positions` [R, S]: [R, K, S, O].
Tensor cotangents_at(const Block& block, const Tensor& positions);

/// The g of a lookup block, with all positions that read one row added into the first of them. The squares of what
/// results are those of the gradients.
Tensor merged_lookups(const Block& block);

/// Calls `visit` with runs of rows, few enough that a temporary of `elements_per_row` for each stays small.
void for_row_chunks(const Block& block, std::int64_t elements_per_row,
                    const std::function<void(const Block& part, std::int64_t first_row)>& visit);

/// Some columns of a batch's Jacobian: one block for each piece of the selection.
struct Jacobian {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  at::TensorOptions options{};
  std::vector<Block> blocks{};
  bool is_first = true;        ///< The batch's other chunks repeat this one's `a`.
  std::int64_t copies = 1;     ///< How often padding repeats each position. The repeats have no cotangent.
  Tensor kept{};               ///< Which terms have a target, as bool [R, terms in a row]; undefined if all do.
  std::int64_t first_row = 0;  ///< In a fit, that of the batch among all the data. It keys random draws.
  /// For what a visitor makes of the blocks' `a`, under keys of its own, and needs again for the batch's next chunk.
  /// Null if there is one chunk, or no room.
  std::shared_ptr<std::map<const void*, Tensor>> memo{};

  /// The three products of a Block, over all the pieces.
  [[nodiscard]] Tensor to_dense() const;
  [[nodiscard]] Tensor times(const Tensor& vectors) const;
  [[nodiscard]] Tensor transposed_times(const Tensor& weights) const;
  /// The same, with those gradients formed that both products with this many vectors would form.
  [[nodiscard]] Jacobian ready_for(std::int64_t vectors) const;
  /// Each column's gradients, summed over the rows: [K, |θ|].
  [[nodiscard]] Tensor column_sums() const;
  /// The same in another type or place.
  [[nodiscard]] Jacobian to(at::TensorOptions other) const;
};

/// The Jacobian in the weights of a layer whose result is the output: each term's is I ⊗ aᵀ.
struct Head {
  std::int64_t rows = 0;     ///< Examples times terms.
  Tensor a{};                ///< [rows, I], if the weight is chosen.
  Tensor unpadded{};         ///< bool [rows], as in a Block.
  std::int64_t weight = -1;  ///< The pieces of the selection; -1 for one that is absent.
  std::int64_t bias = -1;
};

/// The gradient of each of the head's rows of `cotangents` [rows, C], among pieces of these `sizes`.
Jacobian pulled_to_head(const Head& head, const Tensor& cotangents, std::span<const std::int64_t> sizes);

/// The Jacobian with zeros for the head's weights.
Jacobian without(Jacobian jacobian, const Head& head);

}  // namespace laplace::detail
