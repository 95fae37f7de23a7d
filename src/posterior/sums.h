#pragma once

#include <functional>
#include <string>
#include <utility>

#include "core/ops.h"
#include "core/record.h"
#include "core/text.h"

/// The sums over the data from which a structure's curvature is made. They are never averaged, so the sums of threads,
/// processes, shards and updates can simply be added together.
namespace laplace::detail {

/// One tensor that is summed over batches. A float32 sum is moved into a float64 total after every 64 additions, so its
/// rounding error does not grow with the data. Memory is allocated on first use.
class RunningSum {
 public:
  RunningSum(Shape shape, at::TensorOptions options) : shape_(std::move(shape)), options_(options) {}

  /// Returns the tensor to which the caller adds one batch's contribution, in place. Call it anew for each addition.
  const Tensor& next();
  /// Adds a sum that is complete, such as another thread's. It may keep a reference to `finished`. Throws invalid_file
  /// if that has another shape, which only a damaged archive can cause.
  void add(const Tensor& finished);
  /// Hands over the total and empties this object. The result is float64 if any part of it was.
  Tensor take();

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] at::ScalarType dtype() const { return options_.dtype().toScalarType(); }

 private:
  void flush();

  Shape shape_;
  at::TensorOptions options_;
  Tensor recent_;  // additions since the last flush
  Tensor total_;   // everything else
  int parts_ = 0;
};

/// All the sums of one pass of a structure's fit. Each structure derives a struct whose members are its RunningSums,
/// and lists them in `for_each`. Adding and storing them then need no code of the structure's own.
class CurvatureSums {
 public:
  /// Gets each sum with the name that it has in shards and checkpoints.
  using Visit = std::function<void(const std::string& name, RunningSum& sum)>;

  CurvatureSums() = default;
  CurvatureSums(const CurvatureSums&) = delete;
  CurvatureSums& operator=(const CurvatureSums&) = delete;
  virtual ~CurvatureSums() = default;

  virtual void for_each(const Visit& visit) = 0;
  /// Adds the sums of `other`, which has this object's type and shapes, and leaves it empty.
  virtual void take_from(CurvatureSums& other);

  /// Hands over the sums for a file or another process, and leaves this object empty.
  Record take_stored();
  /// Adds what take_stored gave. Throws invalid_file if a sum is missing or has another shape.
  void add_stored(const Record& stored);

  /// This object as the structure's own struct, which is the one that its Fitter::empty_sums made.
  template <typename Own>
  Own& as() {
    auto* own = dynamic_cast<Own*>(this);
    if (own == nullptr) {
      fail(ErrorCode::internal, "a structure's curvature expects other sums than its Fitter::empty_sums makes");
    }
    return *own;
  }
};

/// The sums of a pass that needs only one tensor.
struct SingleSum : CurvatureSums {
  SingleSum(std::string stored_name, RunningSum empty) : name(std::move(stored_name)), sum(std::move(empty)) {}
  void for_each(const Visit& visit) override { visit(name, sum); }

  std::string name;
  RunningSum sum;
};

}  // namespace laplace::detail
