laplace_test(likelihood USES test_support SOURCES reward_test.cpp)
