# The networks, the dense reference and the device checks that the tests of the whole library share.
add_library(laplace_test_support STATIC crossing.cpp reference.cpp second_device.cpp zoo.cpp)
target_include_directories(laplace_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(laplace_test_support PUBLIC laplace_api GTest::gmock)
laplace_use_precompiled(laplace_test_support laplace_test_header)
