// An activation as the last step of another operator.
#pragma once

#include "runtime/operator/call.h"

namespace sglk {

void silu_and_mul(Call& call, const Tensor& out, const Tensor& input);

}  // namespace sglk
