#pragma once

#include <ATen/core/Tensor.h>
#include <laplace/export.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace laplace {

/// The loss that the network was trained with. A term is one output vector: an example's, a token's or a pixel's.
enum class Likelihood {
  classification,  ///< Cross-entropy. Targets are a class number for each term, or one-hot; -100 leaves it out.
  regression,      ///< Squared error. Targets have the output's shape.
  binary,          ///< Independent logits, so multi-label too. Targets lie in [0, 1] and have the output's shape.
  /// Bradley-Terry preferences. The network scores one item; inputs are pairs [N, 2, ...], and a target is the
  /// preferred item, 0 or 1. Predictions take single items or pairs.
  reward,
};

/// What stands in for the Hessian of the loss.
enum class Curvature {
  ggn,        ///< The generalised Gauss-Newton matrix: one backward pass for each output.
  ef,         ///< The empirical Fisher: one backward pass for each term.
  fisher_mc,  ///< An unbiased estimate of `ggn`: Options::mc_samples backward passes, whatever the output's size.
  /// The Hessian itself, with negative eigenvalues set to zero. For diag, full or lowrank alone; or for any structure
  /// in a last layer that gives the output, where it equals `ggn`.
  hessian,
};

/// How a Gaussian over logits becomes probabilities. docs/mathematics.md has the formulas.
enum class Link { probit, pairwise, mc, bridge, bridge_norm, centred };

/// How many prior precisions are tuned.
enum class PriorKind {
  scalar,     ///< One for all weights.
  layerwise,  ///< One for each parameter tensor.
};

/// How many noise levels a regression has.
enum class Noise {
  shared,      ///< One for all outputs.
  per_output,  ///< One for each output. The fit reads the data once more, to find their ratios.
};

/// The weights that get a posterior. The others keep their trained values.
/// Laplace::fit throws invalid_argument for a name, an index or a count that the network does not have.
class LAPLACE_API Weights {
 public:
  /// Which of the functions below made it.
  enum class Kind { last_layer, all, matching, subnetwork, largest_magnitude, largest_variance, random };

  /// The last linear or convolution layer to run before the output, or the module called `name`.
  static Weights last_layer(std::string name = {});
  /// Every parameter that requires a gradient, or every parameter if none does.
  static Weights all();
  /// Every parameter, frozen or not, whose name matches one of the shell-style patterns, such as "*.lora_*", or that
  /// lies in a module of that name.
  static Weights matching(std::vector<std::string> patterns);
  /// Single weights, by their positions among all() flattened in the order of named_parameters(). These and the rules
  /// below form no whole layers, so they need a structure other than kron and ekfac, such as Structure::full().
  static Weights subnetwork(std::vector<std::int64_t> indices);
  /// The same from a tensor. Throws invalid_argument unless it is a vector of integers.
  static Weights subnetwork(const at::Tensor& indices);
  /// The same from a list in braces.
  static Weights subnetwork(std::initializer_list<std::int64_t> indices);
  /// The `count` weights of largest magnitude among all(), or among matching(`patterns`). Ties go to the lower index.
  static Weights largest_magnitude(std::int64_t count, std::vector<std::string> patterns = {});
  /// The same by the variance under a diagonal fit, which takes one more pass over the data.
  static Weights largest_variance(std::int64_t count, std::vector<std::string> patterns = {});
  /// The same at random, by Options::seed.
  static Weights random(std::int64_t count, std::vector<std::string> patterns = {});

  /// What it was made with; empty or 0 where that does not apply.
  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] const std::vector<std::int64_t>& indices() const { return indices_; }
  [[nodiscard]] std::int64_t count() const { return count_; }

 private:
  explicit Weights(Kind kind, std::vector<std::string> names = {}, std::int64_t count = 0)
      : kind_(kind), names_(std::move(names)), count_(count) {}

  Kind kind_;
  std::vector<std::string> names_;
  std::vector<std::int64_t> indices_;
  std::int64_t count_ = 0;
};

/// The form in which the curvature is kept.
class LAPLACE_API Structure {
 public:
  /// Two Kronecker factors for each linear or convolution weight, and the exact diagonal for the rest.
  static Structure kron() { return Structure("kron"); }
  /// The eigenvectors of kron with the exact curvature along each, from a second pass over the data.
  static Structure ekfac() { return Structure("ekfac"); }
  /// The exact diagonal.
  static Structure diag() { return Structure("diag"); }
  /// The whole matrix. Memory grows with the square of the number of weights.
  static Structure full() { return Structure("full"); }
  /// The `rank` largest eigenpairs, found in several passes over the data without forming the matrix.
  static Structure lowrank(std::int64_t rank) { return Structure("lowrank", rank); }
  /// A Gaussian process on `rows` random examples. Their inputs to the chosen layers are kept, and saved.
  static Structure gp(std::int64_t rows) { return Structure("gp", rows); }
  /// No form at all: `count` draws from the posterior, found in many passes. Another prior needs another fit.
  static Structure sampled(std::int64_t count) { return Structure("sampled", count); }
  /// The richest mix of full, kron and diag that fits Execution::memory. A note gives it before the work starts.
  static Structure automatic() { return Structure("auto"); }

  /// By one of valid_names<Structure>(), for programs that read it from text. Laplace's constructor refuses an unknown
  /// one.
  explicit Structure(std::string name, std::int64_t size = 0) : name_(std::move(name)), size_(size) {}

  /// The same, except that the parameters whose names match the shell-style `pattern` form one group with the `other`
  /// structure, as in `kron().with("head.*", full())`. The first match counts. Neither may be gp, sampled or automatic.
  /// Throws invalid_argument if `other` has groups of its own.
  [[nodiscard]] Structure with(std::string pattern, const Structure& other) const;

  /// One call of with().
  struct Group {
    std::string pattern;
    std::string name;
    std::int64_t size = 0;
  };

  /// As on the command line, such as "kron".
  [[nodiscard]] std::string_view name() const { return name_; }
  /// The number that the structure was made with, or 0.
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// In the order of the calls.
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }

 private:
  std::string name_;
  std::int64_t size_;
  std::vector<Group> groups_;
};

/// Something that the user should know, and that does not stop the work.
struct Message {
  enum class Level { note, warning };
  Level level = Level::note;
  std::string text{};
};

/// How far a pass over the data has come.
struct Progress {
  std::string_view stage{};  ///< Such as "fit" or "predict". Valid during the callback.
  std::int64_t rows_done = 0;
  std::optional<std::int64_t> rows_total{};
};

/// Where a fit keeps its progress. The same fit of the same rows, in the same order, goes on from there; any other
/// throws invalid_file. A cancelled fit writes it too. Remove the file once the result is saved.
struct Checkpoint {
  std::filesystem::path path{};
  double seconds = 300;  ///< Between two writes.
};

/// Lets several processes make one fit, as under MPI. Each calls Laplace::fit with its own Data::Description::shard,
/// and gets the posterior of all the rows. If one of them throws, the caller must end the others.
struct Team {
  std::function<void(std::span<double>)> sum{};   ///< Replaces each value by its sum over the processes.
  std::function<void(std::string&)> broadcast{};  ///< Replaces the bytes by those of the process with shard 0.
};

/// How work is carried out. None of it is saved. Callbacks run on the calling thread.
struct Execution {
  std::int64_t batch_size = 0;  ///< The most examples to run at once; 0 lets the library choose.
  std::int64_t memory = 0;      ///< Bytes of working memory; 0 means half of what the host or the device allows.
  /// Runs the network under autocast to at::kBFloat16 or at::kHalf. Without it, the caller's own scope applies.
  std::optional<at::ScalarType> autocast{};
  std::function<void(const Message&)> on_message{};  ///< Summary::messages keeps those about the fit too.
  std::function<void(const Progress&)> on_progress{};
  std::function<bool()> cancelled{};  ///< Asked between batches. True ends the call with ErrorCode::cancelled.
  std::optional<Checkpoint> checkpoint{};
  std::optional<Team> team{};
};

/// What to fit.
struct Options {
  Likelihood likelihood = Likelihood::classification;
  Weights weights = Weights::last_layer();
  std::optional<Structure> structure{};  ///< kron unless given; full for Likelihood::reward.
  Curvature curvature = Curvature::ggn;
  Link link = Link::probit;                 ///< For classes. It is saved, and predictions use it.
  std::optional<double> prior_precision{};  ///< Tuned by the evidence unless given.
  std::optional<double> sigma_noise{};      ///< For regression. Tuned by the evidence unless given.
  double temperature = 1;                   ///< Divides the log likelihood. Never tuned.
  PriorKind prior = PriorKind::scalar;
  Noise noise = Noise::shared;
  /// The output's axis of classes, counting the examples as axis 0. Needed only where the shapes do not settle it.
  std::optional<std::int64_t> class_axis{};
  std::int64_t mc_samples = 1;  ///< For Curvature::fisher_mc.
  std::uint64_t seed = 0;       ///< For every random choice of the fit.
  Execution execution{};
  /// Approximates wherever that buys speed, so that a fit and a prediction each cost a few forward passes. It is saved,
  /// and Summary::approximations lists what it did. Over a vocabulary, Link::probit becomes Link::centred.
  bool fast = false;
  /// The input that is 0 at padding, which Kronecker factors then leave out. Empty means "attention_mask" if the
  /// network has such an input, and "none" means none.
  std::string mask{};
};

/// What Laplace::tune holds fixed. It tunes the prior precision and the noise unless they are given.
struct Tuning {
  std::optional<PriorKind> prior{};  ///< Unless this or a precision is given, a layerwise prior stays layerwise.
  std::optional<double> prior_precision{};
  std::optional<double> sigma_noise{};
  std::optional<double> temperature{};  ///< Replaces the fit's.
  std::optional<Link> link{};           ///< Replaces the fit's.
  std::optional<bool> fast{};           ///< As PredictOptions::fast, for the held-out rows alone.
};

/// A Gaussian prior over the chosen weights.
struct Prior {
  /// One value, one for each chosen parameter tensor, or one for each chosen weight.
  at::Tensor precision{};
  /// One value, or one for each chosen weight. Undefined means zero.
  at::Tensor mean{};
};

/// What Laplace::predict computes.
struct PredictOptions {
  bool covariance = false;          ///< Also gives the covariance of each output vector.
  std::optional<Link> link{};       ///< Replaces the stored link, and drops the exponent that was tuned for it.
  std::int64_t mc_samples = 1000;   ///< For Link::mc and the mutual information.
  bool mutual_information = false;  ///< Also gives Prediction::mutual_information.
  std::uint64_t seed = 0;           ///< For all of these draws.
  bool differentiable = false;      ///< Lets autograd differentiate the results with respect to the inputs.
  /// Above 0, estimates the variances from this many draws of the weights, at a cost that does not grow with the number
  /// of outputs. Structure::sampled always uses its own draws.
  std::int64_t weight_samples = 0;
  /// Whether variances are estimated at the cost of a few forward passes, or exact. Options::fast unless given.
  std::optional<bool> fast{};
  /// Above 0, gives this many of each term's likeliest classes, in place of the fields with a value for every class.
  std::int64_t top = 0;
  /// Gives these fields alone, and skips the work that only others need; empty for all. The names are those of
  /// Prediction's functions, with "class" for predicted_class, and "lower" and "upper" for interval.
  std::vector<std::string> fields{};
};

/// What Laplace::sample_outputs passes sampled weights through.
enum class Through {
  linearisation,  ///< The network's tangent at the trained weights, which is what predict describes.
  network,        ///< The network itself.
};

/// The names that the command line and summaries use, such as "fisher-mc".
/// Throws invalid_argument for a value that is no enumerator.
LAPLACE_API std::string_view to_string(Likelihood value);
LAPLACE_API std::string_view to_string(Curvature value);
LAPLACE_API std::string_view to_string(Link value);
LAPLACE_API std::string_view to_string(PriorKind value);
LAPLACE_API std::string_view to_string(Noise value);

/// The reverse of to_string. Throws invalid_argument, with the valid names.
template <typename Enum>
LAPLACE_API Enum from_string(std::string_view name);

/// Every name of one of those enumerations, or of a Structure.
template <typename Choice>
LAPLACE_API std::span<const std::string_view> valid_names();
template <>
LAPLACE_API std::span<const std::string_view> valid_names<Structure>();

}  // namespace laplace
