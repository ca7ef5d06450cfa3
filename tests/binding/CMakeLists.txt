add_library(torch_hip SHARED mock_torch_hip.cpp)
set_target_properties(torch_hip PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(binding_tests gpu_path_test.cpp)
target_compile_options(binding_tests PRIVATE -O0)
target_link_libraries(binding_tests PRIVATE sglk sglk_simulator torch_hip GTest::gtest_main)
add_test(NAME binding_tests COMMAND binding_tests)
