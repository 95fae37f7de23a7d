laplace_test(predictive USES test_support SOURCES fast_moments_test.cpp fields_test.cpp links_test.cpp)
