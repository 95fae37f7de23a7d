#pragma once

#include <laplace/data.h>
#include <laplace/error.h>
#include <laplace/evaluation.h>
#include <laplace/network.h>
#include <laplace/options.h>
#include <laplace/prediction.h>
#include <laplace/summary.h>
#include <laplace/training.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace laplace {

/// A Gaussian posterior over some of a trained network's weights, and the predictions that follow from it.
///
/// The posterior's mean is the trained weights θ, and its precision is P = H / (σ²T) + δI, with H the curvature of the
/// loss, σ the noise, T the temperature and δ the prior precision. An output with Jacobian J has covariance J P⁻¹ Jᵀ.
///
/// The network always runs in evaluation mode and is left as it was found. Its device is read from its parameters at
/// each call, and is stored nowhere. Const calls are safe from many threads. N below counts examples.
///
/// A failure throws laplace::Error and leaves the object as it was. What a callback throws passes through, except that
/// c10::Error becomes the code internal, and std::bad_alloc too_large. Beside the codes that each call names, one that
/// needs a fit throws not_fitted before it. One that runs the network throws weights_changed if the network was trained
/// since, invalid_data for wrong inputs or targets, too_large, numerical or cancelled. One that writes a file throws
/// invalid_argument for a path that cannot name a new file, and io if the writing fails.
class LAPLACE_API Laplace {
 public:
  /// Shares the network, and runs nothing yet. Throws invalid_argument for options that are out of range or contradict
  /// each other.
  explicit Laplace(Network network, Options options = {});
  /// An object that was moved from can only be assigned to or destroyed.
  Laplace(Laplace&& other) noexcept;
  Laplace& operator=(Laplace&& other) noexcept;
  ~Laplace();

  /// Fits the curvature on the training data, then tunes δ and σ by the evidence unless Options gave them.
  /// Replaces any earlier fit. Throws unsupported_network, or invalid_argument if the options do not suit the network.
  void fit(const Data& data);
  /// Short for fit(Data(inputs, targets)). Likelihood gives the targets' shape.
  void fit(Inputs inputs, at::Tensor targets);
  /// Adds more data to the fit, and tunes as fit does: the result is that of one fit on everything.
  /// Throws as fit does, and invalid_argument unless the structure is diag, kron, full or a mix of them, and the noise
  /// is shared.
  void update(const Data& data);
  /// Reads one Data::Description::shard, and writes its share of the fit, with the network, for merge. Throws
  /// invalid_argument for a fit that needs several passes, and as fit does.
  void fit_shard(const Data& data, const std::filesystem::path& path) const;

  /// Trains the network by the evidence: `run_epoch` takes the optimiser's steps, and between epochs a fit on `data`
  /// moves each parameter's prior precision. Ends with the weights and the fit of the epoch with the best evidence.
  /// Throws invalid_argument for a given prior precision, a checkpoint, or data that can be read only once; and as fit
  /// does. The weights are then as `run_epoch` left them.
  Trained train(const Data& data, const std::function<void(const Epoch&)>& run_epoch, const Training& training = {});
  /// ½ (θ − θ̂)ᵀ P (θ − θ̂), with θ̂ the weights as they are now: the prior for training on a next task.
  /// It stays valid as the network changes, and outlives this object. Throws invalid_argument for Structure::sampled.
  [[nodiscard]] Penalty penalty() const;

  /// Tunes by the evidence, without data, in place of any earlier tuning. Throws invalid_argument.
  void tune(const Tuning& tuning = {});
  /// The same by the NLL of held-out data, in one pass over it. For classes it also fits Summary::exponent.
  void tune(const Data& validation, const Tuning& tuning = {});
  /// Replaces the prior, and tunes nothing. Later tuning keeps its mean. Throws invalid_argument; only diag, full and
  /// lowrank take a precision for each weight.
  void set_prior(const Prior& prior);

  /// The linearised predictive distribution for `inputs`, each [N, ...]. Throws invalid_argument for options that the
  /// likelihood does not take.
  [[nodiscard]] Prediction predict(const Inputs& inputs, const PredictOptions& options = {}) const;
  /// The same for more data than memory holds: `receive` gets the predictions in order, some rows at a time.
  void predict(const Data& data, const std::function<void(const Prediction&)>& receive,
               const PredictOptions& options = {}) const;
  /// The covariance of all M values in Prediction::mean, flattened, across examples too: [M, M].
  [[nodiscard]] at::Tensor joint_covariance(const Inputs& inputs) const;

  /// The chosen weights θ, flattened in the order of named_parameters(): [|θ|].
  [[nodiscard]] at::Tensor weights() const;
  /// Draws of θ from the posterior: [count, |θ|]. Throws invalid_argument unless `count` is positive.
  [[nodiscard]] at::Tensor sample_weights(std::int64_t count, std::uint64_t seed = 0) const;
  /// The outputs under the draws that sample_weights gives for the same seed: [count, N, ...]. Throws as that does.
  [[nodiscard]] at::Tensor sample_outputs(const Inputs& inputs, std::int64_t count, std::uint64_t seed = 0,
                                          Through through = Through::linearisation) const;
  /// The posterior's log density at `weights`, [..., |θ|], as float64 [...]. Autograd can differentiate it.
  /// Throws invalid_argument for another shape, and for Structure::sampled.
  [[nodiscard]] at::Tensor log_density(const at::Tensor& weights) const;

  /// The log evidence under the current prior and noise.
  [[nodiscard]] double log_marginal_likelihood() const;
  /// Scores the plain network and the posterior on labelled data, and on telling it from `unfamiliar` inputs.
  /// Throws as predict does.
  [[nodiscard]] Evaluation evaluate(const Data& data, const std::optional<Data>& unfamiliar = {},
                                    const PredictOptions& options = {}) const;
  /// What was fitted and tuned, how each parameter was treated, and every message so far.
  [[nodiscard]] Summary summary() const;

  /// Writes the whole object, network included, atomically. Throws unsupported_network if the network cannot be
  /// stored; fit warns of that on its first batch.
  void save(const std::filesystem::path& path) const;
  /// Writes the posterior without the network, for load_posterior.
  void save_posterior(const std::filesystem::path& path) const;
  /// Repeats the synthetic predictions that save stored. Throws invalid_argument unless the object is as it was loaded.
  [[nodiscard]] Verification verify() const;

  /// Where the network's parameters are now. Throws unsupported_network if there are none, or they are on two devices.
  [[nodiscard]] at::Device device() const;
  /// Moves the network, as its module's own to() does. Throws unavailable_device.
  void to(at::Device device);
  /// Replaces Options::execution, which a loaded object starts without. Throws invalid_argument.
  void set_execution(Execution execution);

 private:
  struct State;
  explicit Laplace(std::unique_ptr<State> state);
  static Laplace read(const std::filesystem::path& path, const Network* network);
  friend Laplace load(const std::filesystem::path& path, at::Device device);
  friend Laplace load_posterior(const std::filesystem::path& path, const Network& network);
  friend Laplace merge(const std::vector<std::filesystem::path>& paths, const Execution& execution, at::Device device);

  std::unique_ptr<State> state_;
};

/// Reads what Laplace::save wrote, and checks every byte. Runs no code from the file.
/// Throws invalid_file or unavailable_device.
LAPLACE_API Laplace load(const std::filesystem::path& path, at::Device device = at::kCPU);

/// Reads the posterior from either kind of archive, onto a network that the caller built.
/// Throws weights_changed, naming the first parameter that differs from the fitted one, or invalid_file.
LAPLACE_API Laplace load_posterior(const std::filesystem::path& path, const Network& network);

/// Joins what Laplace::fit_shard wrote, in any order, and tunes as fit does.
/// Throws invalid_file, naming a shard that is missing, repeated or of another fit; invalid_argument if
/// there are none; or unavailable_device.
LAPLACE_API Laplace merge(const std::vector<std::filesystem::path>& paths, const Execution& execution = {},
                          at::Device device = at::kCPU);

}  // namespace laplace
