laplace_test(core USES core SOURCES atomic_file_test.cpp memory_test.cpp parallel_test.cpp random_test.cpp)
