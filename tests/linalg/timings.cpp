// Prints the time of each routine beside plain ATen's, on the default device, for the shapes of real networks.
// With an argument, it times only the rows whose label holds it.
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <laplace/host.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <string>

#include "core/text.h"
#include "linalg/aten.h"
#include "linalg/full_precision.h"
#include "linalg/select.h"

namespace {

using laplace::detail::Backend;
using laplace::detail::shape_text;
using laplace::detail::text;
namespace linalg = laplace::detail::linalg;

/// The best of the runs that fit in a quarter of a second, and of three at least.
double milliseconds(const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  const auto marker = at::zeros({}, laplace::default_device());
  const auto end = Clock::now() + std::chrono::milliseconds(250);
  auto best = Clock::duration::max();
  for (int run = 0; run < 3 || Clock::now() < end; ++run) {
    const auto start = Clock::now();
    work();
    marker.item();  // waits for the device
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double, std::milli>(best).count();
}

struct Table {
  std::string filter;

  void row(const std::string& label, const std::function<void(const Backend&)>& work) const {
    if (label.find(filter) != std::string::npos) {
      const auto ours = milliseconds([&] { work(linalg::backend_for(laplace::default_device())); });
      const auto plain = milliseconds([&] { work(linalg::aten_backend()); });
      std::cout << text("{:<72}{:>10.3f}{:>10.3f}{:>8.1f}\n", label, ours, plain, plain / ours);
    }
  }
};

at::Tensor normal(at::IntArrayRef shape) {
  return at::randn(shape, laplace::default_device());
}

std::string label_of(const at::Tensor& x) {
  return shape_text(x.sizes()) + (x.is_contiguous() ? "" : "'");
}

void time_products(const Table& table) {
  for (const auto& x : {normal({1280, 6, 784}).mT(), normal({1280, 16, 100}).mT(), normal({128, 25, 784}).mT(),
                        normal({128, 150, 100}).mT(), normal({32, 64, 3136}).mT(), normal({64, 512, 49}).mT(),
                        normal({1, 100000, 10}), normal({1, 50000, 32}), normal({1, 2560, 120}), normal({1, 256, 400}),
                        normal({1, 4096, 768}), normal({1, 1024, 3072})}) {
    const auto sum = normal({x.size(2), x.size(2)});
    table.row("add_gram " + label_of(x), [&](const Backend& backend) { backend.add_gram(sum, x); });
  }
  using Pair = std::pair<at::Tensor, at::Tensor>;
  for (const auto& pair :
       {Pair{normal({2048, 768}), normal({768, 768})}, Pair{normal({256, 400}), normal({400, 400})},
        Pair{normal({2560, 84}), normal({10, 84}).t()}, Pair{normal({6, 6}), normal({1280, 6, 784})},
        Pair{normal({1280, 784, 6}), normal({6, 6})}, Pair{normal({128, 150, 100}).mT(), normal({150, 150})},
        Pair{normal({1024, 10, 120}), normal({1024, 10, 120}).mT()}}) {
    table.row(text("matmul {} {}", label_of(pair.first), label_of(pair.second)),
              [&](const Backend& backend) { backend.matmul(pair.first, pair.second); });
  }
  for (const auto& pair : {Pair{normal({128, 10, 6, 784}).mT(), normal({128, 25, 784}).mT()},
                           Pair{normal({128, 10, 16, 100}).mT(), normal({128, 150, 100}).mT()},
                           Pair{normal({8, 2, 128, 768}), normal({8, 128, 768})}}) {
    const auto weights = normal({1, pair.first.size(3), pair.second.size(2)});
    const auto label = text("{} {}", label_of(pair.first), label_of(pair.second));
    table.row("add_squared_products " + label,
              [&](const Backend& backend) { backend.add_squared_products(weights[0], pair.first, pair.second); });
    table.row("weighted_squared_products " + label,
              [&](const Backend& backend) { backend.weighted_squared_products(pair.first, pair.second, weights); });
  }
  const auto x = normal({1280, 4096});
  const auto weights = normal({1, 4096});
  table.row("add_squares " + label_of(x), [&](const Backend& backend) { backend.add_squares(weights[0], x); });
  table.row("weighted_squares " + label_of(x), [&](const Backend& backend) { backend.weighted_squares(x, weights); });
}

void time_factorisations(const Table& table) {
  for (const auto& root : {normal({64, 64, 128}), normal({1, 2048, 4096})}) {
    const auto matrices = root.matmul(root.mT());
    table.row("eigh " + label_of(matrices), [&](const Backend& backend) { backend.eigh(matrices); });
    table.row("cholesky " + label_of(matrices[0]), [&](const Backend& backend) { backend.cholesky(matrices[0]); });
  }
}

}  // namespace

int main(int count, char** arguments) {
  const auto report = laplace::examine_host();
  for (const auto& [name, value] : report.facts) {
    std::cout << name << ": " << value << '\n';
  }
  std::cout << text("\n{:<72}{:>10}{:>10}{:>8}\n", "float32; ' marks a transposed view", "ours, ms", "ATen, ms",
                    "ratio");
  const linalg::FullPrecision precision;
  const Table table{count > 1 ? arguments[1] : ""};
  time_products(table);
  if (laplace::default_device().is_cuda()) {  // the CPU's are ATen's
    time_factorisations(table);
  }
  return report.healthy ? 0 : 1;
}
