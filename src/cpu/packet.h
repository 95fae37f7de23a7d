#pragma once

#include <cstdint>
#include <utility>

/// SIMD vectors, by the vector extension of g++ and clang. This is compiled only as part of kernels.cpp, where
/// LAPLACE_ISA is the instruction set's name.
namespace laplace::detail::cpu::LAPLACE_ISA {

#if defined(__AVX512F__)
constexpr int packet_bytes = 64;
#elif defined(__AVX2__)
constexpr int packet_bytes = 32;
#else
constexpr int packet_bytes = 16;
#endif

template <typename T>
struct PacketOf {
  using Type [[gnu::vector_size(packet_bytes)]] = T;
};

/// One SIMD vector, which holds lanes<T> elements. Arithmetic works lane by lane, and a scalar stands for all lanes.
template <typename T>
using Packet = typename PacketOf<T>::Type;
template <typename T>
constexpr std::int64_t lanes = packet_bytes / sizeof(T);

/// Loads and stores need no alignment.
template <typename T>
[[gnu::always_inline]] inline Packet<T> load(const T* from) {
  Packet<T> packet;
  __builtin_memcpy(&packet, from, sizeof(packet));
  return packet;
}

template <typename T>
[[gnu::always_inline]] inline void store(T* to, const Packet<T>& packet) {
  __builtin_memcpy(to, &packet, sizeof(packet));
}

/// Transposes a square of lanes<T> rows, by swapping the off-diagonal blocks of each size in turn.
template <typename T, int block = lanes<T> / 2>
[[gnu::always_inline]] inline void transpose(Packet<T> (&rows)[lanes<T>]) {
  const auto swap_blocks = []<int... j>(Packet<T>& upper, Packet<T>& lower, std::integer_sequence<int, j...>) {
    const auto old = upper;
    upper = __builtin_shufflevector(old, lower, ((j & block) != 0 ? lanes<T> + j - block : j)...);
    lower = __builtin_shufflevector(old, lower, ((j & block) != 0 ? lanes<T> + j : j + block)...);
  };
#pragma GCC unroll 16
  for (int i = 0; i < lanes<T>; ++i) {
    if ((i & block) == 0) {
      swap_blocks(rows[i], rows[i + block], std::make_integer_sequence<int, lanes<T>>());
    }
  }
  if constexpr (block > 1) {
    transpose<T, block / 2>(rows);
  }
}

}  // namespace laplace::detail::cpu::LAPLACE_ISA
