#include "prelude.h"

KERNEL(exotic) {
  asm volatile("v_cubeid_f32 v1, v1, v1, v1\n v_lerp_u8 v1, v1, v1, v1\n v_mad_u32_u24 v1, v1, v1, v1 clamp"
               :
               :
               : "v1");
}
