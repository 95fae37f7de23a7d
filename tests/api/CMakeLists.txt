laplace_test(api USES test_support LIBRARIES laplace_fixtures
  SOURCES cells_test.cpp data_test.cpp devices_test.cpp files_test.cpp networks_test.cpp numbers_test.cpp predictive_test.cpp
          golden_test.cpp fast_paths_test.cpp methods_test.cpp parts_test.cpp reward_test.cpp sampled_test.cpp training_test.cpp
          fast_fit_test.cpp fast_predict_test.cpp fields_test.cpp advice_test.cpp structure_test.cpp random_networks.cpp random_networks_test.cpp
          second_device.cpp storage_test.cpp tuning_test.cpp zoo_test.cpp)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/golden ${PROJECT_BINARY_DIR}/tests/golden SYMBOLIC)
