// The real hiprtc, found through SGLK_HIPRTC_LIBRARY. Everything here throws if there is none.
#pragma once

#include <string>

namespace sglk::sim::test {

const std::string& comgr_path();

bool compiler_knows(const std::string& target);

// Compiles a file of tests/simulator/device, once for each target.
const std::string& code_object(const std::string& file, const std::string& target);

}  // namespace sglk::sim::test
