// The store step of qk.hip alone, for heads of any whole number of runs. A thread moves one run of a key and
// the same run of its value.
#include "kernel_sources/common/any_float.h"
#include "kernel_sources/common/quantize.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/rope/qk_args.h"

namespace sglk {

SGLK_DEVICE void store_any_heads(const KvStoreArgs& args) {
  const RowGroup<> group(args.grid);
  if (group.is_spare) return;
  const u32 token = group.row, head = group.lane / args.threads_per_head;
  const u32 column = group.lane % args.threads_per_head * kRunLength;
  const KvCaches& caches = args.caches;
  const u64 slot = load(caches.slots + token);
  const auto key = load_pack<kRunLength>(args.k.at<AnyHalf>(token, head) + column);
  const auto value = load_pack<kRunLength>(args.v.at<AnyHalf>(token, head) + column);
  const float k_scale = caches.k_scale ? load_constant(caches.k_scale) : 1.0F;
  const float v_scale = caches.v_scale ? load_constant(caches.v_scale) : 1.0F;
  issue_loads();
  if (slot == 0 || slot >= caches.slot_count) return;  // a negative one is large here

  const auto store_in = [&](const Rows& cache, const Pack<AnyHalf, kRunLength>& run, float scale) {
    u8* const cached = cache.at<u8>(slot, head);
    if (caches.are_fp8) {
      store_pack(cached + column,
                 quantized(widen(run, args.format), scale, {caches.format, fp8_max(caches.format)}));
    } else {
      store_pack(reinterpret_cast<AnyHalf*>(cached) + column, run);
    }
  };
  store_in(caches.k, key, k_scale);
  store_in(caches.v, value, v_scale);
}

}  // namespace sglk
