cmake_minimum_required(VERSION 3.25)
project(ClampProducts LANGUAGES CXX)

find_package(Oslo 0.1 REQUIRED)
add_library(ClampProducts MODULE ClampProducts.cpp)
target_link_libraries(ClampProducts PRIVATE Oslo::Plugin)
