# A project of its own, which uses an installed Puna.
cmake_minimum_required(VERSION 3.22)
project(puna_examples LANGUAGES C CXX)

find_package(puna 0.1 REQUIRED COMPONENTS hub)

add_executable(chat-c chat.c)
target_link_libraries(chat-c PRIVATE puna::puna)

add_executable(chat-cpp chat.cpp)
target_compile_features(chat-cpp PRIVATE cxx_std_17)
target_link_libraries(chat-cpp PRIVATE puna::hub)
