laplace_layer(likelihood USES jacobian SOURCES
  loss.cpp table.cpp targets.cpp totals.cpp
  binary/binary_cross_entropy.cpp
  classification/cross_entropy.cpp
  regression/squared_error.cpp
  reward/item_pairs.cpp)
