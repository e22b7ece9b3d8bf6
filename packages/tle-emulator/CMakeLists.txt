cmake_minimum_required(VERSION 3.18)
project(tle_emulator LANGUAGES CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "tle-emulator needs x86-64 Linux, the only platform that its thread switch is "
                      "written for. This is ${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_SYSTEM_NAME}.")
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_runtime NOMINSIZE
  runtime/banks.cpp
  runtime/cluster.cpp
  runtime/cohort.cpp
  runtime/fiber.cpp
  runtime/formats.cpp
  runtime/global_shadow.cpp
  runtime/halves.cpp
  runtime/handovers.cpp
  runtime/history.cpp
  runtime/launch.cpp
  runtime/memory.cpp
  runtime/module.cpp
  runtime/polls.cpp
  runtime/print.cpp
  runtime/scheduler.cpp
  runtime/shadow.cpp
  runtime/stalls.cpp
  runtime/visitors.cpp
  runtime/isa/amdgcn.cpp
  runtime/isa/mbarrier.cpp
  runtime/isa/sm80.cpp
  runtime/isa/sm90.cpp
  runtime/isa/sm100.cpp
  runtime/isa/tensor_memory.cpp
  runtime/isa/xe.cpp)
target_compile_features(_runtime PRIVATE cxx_std_20)
target_include_directories(_runtime PRIVATE runtime)
# Fibers return on another stack, which a hardware shadow stack would refuse.
target_compile_options(_runtime PRIVATE -Wall -Wextra -fcf-protection=none)
install(TARGETS _runtime LIBRARY DESTINATION tle_emulator)
