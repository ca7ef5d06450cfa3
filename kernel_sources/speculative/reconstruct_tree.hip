// A thread for each node reads its column of the mask, so that neighbouring lanes read neighbouring bytes,
// and tells the descendants that it finds there.
#include "kernel_sources/speculative/forest.h"

namespace sglk {

constexpr int kCellsInFlight = 16;

// A bit for each of the rows from `first_row` that lies below the diagonal and has this column's cell set.
SGLK_DEVICE u32 load_descendants(const u8* column, u32 nodes, u32 node, u32 first_row) {
  u8 cells[kCellsInFlight];
#pragma unroll
  for (int i = 0; i < kCellsInFlight; ++i)
    cells[i] = load(column + minimum(first_row + i, nodes - 1) * nodes);
  u32 descendants = 0;
#pragma unroll
  for (int i = 0; i < kCellsInFlight; ++i) {
    descendants |= u32{cells[i] != 0 && first_row + i > node && first_row + i < nodes} << i;
  }
  return descendants;
}

SGLK_DEVICE void reconstruct_tree(const ReconstructTreeArgs& args) {
  const Seat seat = seat_of(args.forest, block_index(), thread_index());
  const u32 nodes = args.forest.nodes.value();
  LinkedNode* tree = dynamic_lds<LinkedNode>() + seat.root;
  const i64 length = seat.taken ? load(args.lengths + seat.request) : 0;
  tree[seat.node] = unlinked_node();
  block_barrier();

  u32 first_descendant = kNoNode;
  if (seat.taken) {
    const u8* column = args.mask + u64{seat.request} * nodes * nodes + seat.node;
#pragma unroll 1
    for (u32 row = seat.node / kWaveSize * kWaveSize; row < nodes; row += kCellsInFlight) {
      for (u32 found = load_descendants(column, nodes, seat.node, row); found != 0; found &= found - 1) {
        const u32 descendant = row + lowest_one(found);
        first_descendant = minimum(first_descendant, descendant);
        atomic_add<Scope::kBlock>(&tree[descendant].depth, 1U);
        atomic_max<Scope::kBlock>(&tree[descendant].parent, static_cast<i32>(seat.node));
      }
    }
  }
  block_barrier();

  const i32 parent = tree[seat.node].parent;
  if (parent != kNoNode) atomic_max<Scope::kBlock>(&tree[parent].last_child, static_cast<i32>(seat.node));
  block_barrier();

  if (seat.taken) {
    store_node(args.out, seat.row, length + tree[seat.node].depth, first_descendant,
               next_sibling(tree, seat.node, parent));
  }
}

}  // namespace sglk
