#include "runtime/ops/transfer.h"

#include <algorithm>
#include <limits>

#include "kernel_sources/kvcacheio/transfer_args.h"
#include "runtime/jit/kernel.h"
#include "runtime/ops/tiles.h"

namespace sglk {
namespace {

constexpr int64_t kLargestSize = std::numeric_limits<i32>::max();
constexpr int64_t kMostLayers = 1 << 20;

const Kernel<TransferArgs, bool> kTransferItems{
    {.file = "kvcacheio/transfer.hip", .function = "transfer_items", .threads = kMostTransferThreads},
    flag("by_head")};

void require_within(const char* name, int64_t value, int64_t least, int64_t most = kLargestSize) {
  require(value >= least && value <= most, name, " is ", value, ", expected ", least, " to ", most);
}

// `bytes` is divided among the heads.
void require_whole_words(const char* name, int64_t bytes, int64_t heads) {
  require(bytes % (heads * kTransferWordBytes) == 0, name, " is ", bytes, ", expected a multiple of ",
          kTransferWordBytes, heads > 1 ? " bytes for each head" : " bytes");
}

bool holds_all_layers(const Pool& pool) {
  return pool.kind == PoolKind::kAllLayers;
}

void check_scalars(const Transfer& transfer) {
  require_within("item_size", transfer.item_size, 0);
  require_within("layer_id", transfer.layer_id, 0, kMostLayers);
  require_within("num_layers", transfer.num_layers, 0, kMostLayers);
  require_within("page_size", transfer.page_size, 1);
  require_within("head_num", transfer.head_num, 1);
  require(transfer.hints.block_quota > 0, "block_quota is ", transfer.hints.block_quota,
          ", expected at least 1");
  require(transfer.hints.num_warps_per_block > 0, "num_warps_per_block is ",
          transfer.hints.num_warps_per_block, ", expected at least 1");
  require_whole_words("item_size", transfer.item_size, transfer.head_num);
  if (!holds_all_layers(transfer.from) && !holds_all_layers(transfer.to)) return;

  const char* name = holds_all_layers(transfer.from) ? "src_layout_dim" : "dst_layout_dim";
  const int64_t layers = transfer.layer_id + transfer.num_layers;
  require(transfer.layout_dim >= layers * transfer.item_size, name, " is ", transfer.layout_dim,
          ", expected room for ", layers, " layers of ", transfer.item_size, " bytes");
  require(transfer.layout_dim <= std::numeric_limits<i64>::max() / transfer.page_size, name, " is ",
          transfer.layout_dim, ", expected a page of under 2^63 bytes");
  require_whole_words(name, transfer.layout_dim, transfer.head_num);
}

// The address of the table, or of the pool's first layer.
const u8* expect_start(Call& call, const Transfer& transfer, const Pool& pool, NamedTensor argument) {
  const auto [name, tensor] = argument;
  if (!tensor) return nullptr;
  if (pool.kind == PoolKind::kLayerTable) {
    const Expectation table = call.expect(name, *tensor);
    table.of({DType::kUInt64, DType::kInt64}).contiguous().at_least(transfer.num_layers);
    // A host pool may have more layers than are stored in it.
    if (&pool == &transfer.from) table.shape({transfer.num_layers});
    return tensor->as<u8>();
  }
  const auto* start = static_cast<const u8*>(device_address(call, name, *tensor));
  require(start || transfer.indices.from.elements() * transfer.item_size * transfer.num_layers == 0, name,
          " is empty, expected a pool with slots");
  require(reinterpret_cast<uintptr_t>(start) % kTransferWordBytes == 0, name, " starts at ", tensor->data,
          ", expected a multiple of ", kTransferWordBytes, " bytes");
  return start;
}

PoolLayout expect_pool(Call& call, const Transfer& transfer, const Pool& pool, const Tensor& slots) {
  PoolLayout layout{.slots = slots.as<i64>(),
                    .slot_bytes = transfer.item_size,
                    .is_table = pool.kind == PoolKind::kLayerTable};
  if (holds_all_layers(pool)) {
    layout.slot_bytes = transfer.layout_dim / transfer.head_num;
    layout.layer_bytes = transfer.item_size / transfer.head_num;
    layout.page_gap = transfer.page_size * (transfer.layout_dim - layout.slot_bytes);
    layout.head_gap = transfer.page_size * layout.slot_bytes - layout.layer_bytes;
  }
  const auto first_layer = [&](NamedTensor argument) {
    const u8* start = expect_start(call, transfer, pool, argument);
    return start ? start + transfer.layer_id * layout.layer_bytes : nullptr;
  };
  layout.keys = first_layer(pool.keys);
  layout.values = first_layer(pool.values);
  return layout;
}

bool allows_packs(const PoolLayout& pool) {
  const uintptr_t starts = reinterpret_cast<uintptr_t>(pool.keys) | reinterpret_cast<uintptr_t>(pool.values);
  return ((pool.is_table ? 0 : starts) | pool.slot_bytes | pool.layer_bytes) % kPackBytes == 0;
}

void launch(Call& call, const Transfer& transfer, const PoolLayout& from, const PoolLayout& to,
            int64_t words) {
  const int wave_size = call.target().wave_size;
  const bool has_values = from.values && (from.values != from.keys || to.values != to.keys);
  const int64_t buffers = transfer.num_layers * (has_values ? 2 : 1);
  const int64_t chunks = ceil_div(words * kTransferWordBytes, kTransferDepth * wave_size * kPackBytes);
  const int64_t waves_per_block =
      std::min<int64_t>(transfer.hints.num_warps_per_block, kMostTransferThreads / wave_size);
  const int64_t blocks =
      std::min({transfer.hints.block_quota, chunks * buffers, int64_t{2} * call.device().compute_units()});
  // With few chunks, several waves share each, so that all have about the same work.
  constexpr int kTasksPerWave = 8;
  const int64_t waves = blocks * waves_per_block;
  const int64_t shares = std::min(ceil_div(kTasksPerWave * waves, chunks), buffers);

  const int64_t words_per_item = transfer.item_size / kTransferWordBytes;
  kTransferItems.variant(transfer.head_num > 1)
      .launch(call, {.blocks = blocks, .threads = static_cast<int>(waves_per_block * wave_size)},
              {.from = from,
               .to = to,
               .words = static_cast<u32>(words),
               .words_per_item = Divisor(words_per_item),
               .words_per_head = Divisor(words_per_item / transfer.head_num),
               .page_size = Divisor(transfer.page_size),
               .layers = static_cast<u32>(transfer.num_layers),
               .buffers = static_cast<u32>(buffers),
               .buffer_shares = Divisor(shares),
               .blocks = static_cast<u32>(blocks),
               .waves = static_cast<u32>(waves),
               .allows_packs = allows_packs(from) && allows_packs(to)});
}

}  // namespace

void* device_address(Call& call, const char* name, const Tensor& tensor) {
  const Expectation has_memory(name, tensor);
  if (tensor.place.kind != Place::kHost) call.expect_place(name, tensor.place);
  if (tensor.place.kind != Place::kHost || !tensor.data) return tensor.data;
  void* address = call.device().driver().device_address_of(call.device().ordinal(), tensor.data);
  require(address, name, " is in pageable host memory, expected pinned or registered memory, or GPU memory");
  return address;
}

void run_transfer(Call& call, const Transfer& transfer) {
  Dim count{"indices"};
  call.expect("src_indices", transfer.indices.from).of(DType::kInt64).shape({count}).contiguous();
  call.expect("dst_indices", transfer.indices.to).of(DType::kInt64).shape({count}).contiguous();
  check_scalars(transfer);
  const PoolLayout from = expect_pool(call, transfer, transfer.from, transfer.indices.from);
  const PoolLayout to = expect_pool(call, transfer, transfer.to, transfer.indices.to);
  if (transfer.num_layers == 0) return;

  // An item is never wider than a tile.
  for_each_tile(count, transfer.item_size / kTransferWordBytes, [&](const Tile& tile) {
    const auto from_tile = [&](PoolLayout pool) {
      pool.slots += tile.first_row;
      return pool;
    };
    launch(call, transfer, from_tile(from), from_tile(to), tile.items());
  });
}

}  // namespace sglk
