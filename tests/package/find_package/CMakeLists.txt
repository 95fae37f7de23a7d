cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES CXX)

find_package(laplace 0.1 REQUIRED)
add_executable(consumer ../consumer.cpp)
target_link_libraries(consumer PRIVATE laplace::laplace)
