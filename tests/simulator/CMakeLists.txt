file(GLOB simulator_test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(simulator_tests ${simulator_test_sources})
target_include_directories(simulator_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
target_compile_definitions(simulator_tests PRIVATE SGLK_DEVICE_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}/device")
# The same arithmetic rules as the device code that the tests compare with.
target_compile_options(simulator_tests PRIVATE -O0 -fwrapv -ffp-contract=off)
target_link_libraries(simulator_tests PRIVATE sglk_simulator GTest::gtest_main ${CMAKE_DL_LIBS})

add_test(NAME simulator_tests COMMAND simulator_tests --gtest_brief=1)
add_test(NAME simulator_tests_without_avx2
         COMMAND simulator_tests --gtest_brief=1 --gtest_filter=*Arithmetic*gfx942:*Instructions*gfx1201)
set_tests_properties(simulator_tests_without_avx2 PROPERTIES ENVIRONMENT SGLK_SIM_PORTABLE=1)
set_tests_properties(simulator_tests simulator_tests_without_avx2 PROPERTIES TIMEOUT 300)
