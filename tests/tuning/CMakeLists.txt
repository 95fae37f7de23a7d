laplace_test(tuning USES test_support SOURCES training_test.cpp tuning_test.cpp)
