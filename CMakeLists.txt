cmake_minimum_required(VERSION 3.20)
project(sglk LANGUAGES CXX)

option(SGLK_BUILD_TESTS "Build the C++ tests" OFF)
option(SGLK_IN_PLACE "Put the libraries in python/sglk, so that PYTHONPATH=python works" OFF)
set(SGLK_RELEASE_PYTHONS "" CACHE STRING "Interpreters that each get a module, in place of the one that builds")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
# With a RUNPATH, the interpreter's own library folder is not searched. Under conda we would then load the
# system's libstdc++, and a PyTorch that is imported later would find it too old.
add_link_options(LINKER:--disable-new-dtags)
if(SGLK_IN_PLACE)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/sglk")
endif()

# The loader.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS kernel_sources/*.h kernel_sources/*.hip)
add_custom_command(
  OUTPUT embedded_sources.cpp
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" -DOUTPUT=embedded_sources.cpp
          -P "${PROJECT_SOURCE_DIR}/tools/cmake/embed_sources.cmake"
  DEPENDS ${kernel_sources} tools/cmake/embed_sources.cmake
  VERBATIM)
file(GLOB_RECURSE loader_sources CONFIGURE_DEPENDS cache/*.cpp runtime/*.cpp)
list(FILTER loader_sources EXCLUDE REGEX "/runtime/compiler/helper/")
add_library(sglk SHARED ${loader_sources} embedded_sources.cpp)
target_include_directories(sglk PUBLIC "${PROJECT_SOURCE_DIR}")
target_compile_options(sglk PRIVATE -O2 -fno-semantic-interposition -fvisibility-inlines-hidden)
target_link_options(sglk PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
target_link_libraries(sglk PRIVATE ${CMAKE_DL_LIBS} pthread)
install(TARGETS sglk LIBRARY DESTINATION sglk)

# The process that it compiles in, which it looks for beside itself. It must not need libstdc++.
add_executable(sglk-compiler runtime/compiler/helper/main.cpp)
target_include_directories(sglk-compiler PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(sglk-compiler PRIVATE -Os -fno-exceptions -U_GLIBCXX_ASSERTIONS)
target_link_libraries(sglk-compiler PRIVATE ${CMAKE_DL_LIBS} pthread)
set_target_properties(sglk-compiler PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}" INSTALL_RPATH "")
add_dependencies(sglk sglk-compiler)
install(TARGETS sglk-compiler RUNTIME DESTINATION sglk)

# The Python module over the loader.
file(GLOB binding_sources CONFIGURE_DEPENDS python/bindings/*.cpp)
if(SGLK_RELEASE_PYTHONS)
  include(tools/cmake/release_modules.cmake)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_runtime NO_EXTRAS OPT_SIZE ${binding_sources})
  target_link_libraries(_runtime PRIVATE sglk)
  # One unit builds much sooner, as most of the time goes on parsing pybind11. clang-tidy needs them apart.
  if(NOT SGLK_BUILD_TESTS)
    set_target_properties(_runtime PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  install(TARGETS _runtime LIBRARY DESTINATION sglk)
endif()

add_subdirectory(tools/simulator)
install(TARGETS sglk_simulator LIBRARY DESTINATION sglk)

if(SGLK_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  add_subdirectory(tests/binding)
  add_subdirectory(tests/unit)
  add_subdirectory(tests/simulator)
endif()
