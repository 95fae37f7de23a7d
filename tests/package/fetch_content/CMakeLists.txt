cmake_minimum_required(VERSION 3.25)
project(consumer VERSION 1.0 LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(laplace GIT_REPOSITORY ${LAPLACE_REPOSITORY} GIT_TAG ${LAPLACE_COMMIT})
FetchContent_MakeAvailable(laplace)
add_executable(consumer ../consumer.cpp)
target_link_libraries(consumer PRIVATE laplace::laplace)
install(TARGETS consumer)
