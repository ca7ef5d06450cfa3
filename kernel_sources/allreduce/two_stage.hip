// For large messages: each rank sums one chunk of every row, and sends the sums to its peers. A tile of rows
// goes through scatter, barrier, reduce, barrier and gather. Where the peers' inputs are registered, the
// reduction reads them directly, and there is nothing to scatter.
//
// Ranks may replay different graphs, or mix a graph with an eager call. So a rank whose input is registered
// only offers direct reads, at the first barrier, and they are used if all ranks have offered.
#include "kernel_sources/allreduce/channel.h"
#include "kernel_sources/allreduce/codec.h"

namespace sglk {

struct TwoStageLds {
  ChannelLds channel;
  const char* inputs[kMaxRanks];  // null for a rank whose input comes by mailbox
  u32 can_offer;
};

template <class T, class Codec>
class TwoStage {
 public:
  SGLK_DEVICE TwoStage(const AllReduceArgs& args, TwoStageLds& lds)
      : args_(args),
        topology_(args.topology),
        message_(args),
        lds_(prepared(args, lds)),
        channel_(args.topology, args.channels, lds.channel) {}

  SGLK_DEVICE void run() {
    if (kExact && uniform(lds_.can_offer) != 0 && !channel_.failed()) direct_ = offer_direct_reads();
    for_each_tile([&](Tile tile) {
      if (channel_.failed()) return;
      // A peer that came to this barrier with an offer has not scattered yet, so the step is repeated.
      for (bool scatters = !direct_; scatters; scatters = kExact && channel_.offers() != 0) {
        scatter(tile);
        if (!barrier()) return;
      }
      reduce(tile);
      if (barrier()) gather(tile);
    });
    if (channel_.failed()) for_each_tile([&](Tile tile) { fill_with_nan(tile); });
  }

 private:
  using Wire = typename Codec::Wire;
  static constexpr bool kExact = kIsSame<Codec, ExactCodec<T>>;

  static constexpr int kInFlight = 4;

  struct Tile {
    u32 first_row;
    u32 rows;
  };

  // A chunk that a peer sums.
  struct Share {
    u32 peer;
    u32 chunk;
    u32 mailbox_offset;
  };

  // Readable after the barrier in the channel's constructor.
  static SGLK_DEVICE TwoStageLds& prepared(const AllReduceArgs& args, TwoStageLds& lds) {
    const u32 rank = thread_index();
    if (kExact && rank < kMaxRanks) lds.inputs[rank] = rank == args.topology.rank ? args.input : nullptr;
    if (kExact && rank == 0) {
      lds.can_offer =
          args.table ? load(&args.table[args.token].of[args.topology.rank]) != nullptr : args.token != 0;
    }
    return lds;
  }

  // Swaps tokens with the peers, and finds their inputs if all agree. A peer that has arrived has finished
  // the kernels that wrote its input.
  SGLK_DEVICE bool offer_direct_reads() {
    const u32 rank = minimum(lane_index(), topology_.ranks - 1);
    if (thread_index() < topology_.ranks) store(reinterpret_cast<u64*>(channel_.outbox(rank)), args_.token);
    if (!channel_.barrier(args_.signature, true) || channel_.offers() != args_.peers.value()) return false;

    const u64 token = load(reinterpret_cast<const u64*>(channel_.inbox(rank)));
    const char* input = token == args_.token ? args_.inputs.of[rank] : nullptr;
    if (args_.table) input = token < args_.table_rows ? load(&args_.table[token].of[rank]) : nullptr;
    if (ballot(input == nullptr) != 0) return false;
    if (thread_index() < topology_.ranks && rank != topology_.rank) lds_.inputs[rank] = input;
    block_barrier();
    return true;
  }

  SGLK_DEVICE bool barrier() { return channel_.barrier(args_.signature + direct_); }

  SGLK_DEVICE u32 chunk_at(u32 row, u32 rank) const { return row * topology_.ranks + rank; }

  template <class Visit>
  SGLK_DEVICE void for_each_tile(Visit visit) const {
    for (u32 row = channel_.index() * args_.tile_rows; row < args_.rows;
         row += args_.channels * args_.tile_rows) {
      visit(Tile{row, minimum(args_.tile_rows, args_.rows - row)});
    }
  }

  // Each rank starts with the one after it, so that all links are busy at once.
  SGLK_DEVICE u32 peer_at(u32 index) const {
    const u32 after = topology_.rank + 1 + index;
    return after < topology_.ranks ? after : after - topology_.ranks;
  }

  template <class Fetch, class Put>
  SGLK_DEVICE void move_shares(Tile tile, Fetch fetch, Put put) const {
    const auto share_at = [&](u32 index) {
      const u32 row = index / args_.peers, peer = peer_at(index % args_.peers);
      return Share{peer, chunk_at(tile.first_row + row, peer), row * Codec::kChunkWireBytes};
    };
    in_batches<kInFlight>(
        tile.rows * args_.peers.value(), [&](u32 index) { return fetch(share_at(index)); },
        [&](u32 index, const auto& fetched) { put(share_at(index), fetched); });
  }

  SGLK_DEVICE void scatter(Tile tile) const {
    move_shares(
        tile, [&](Share share) { return message_.read(share.chunk); },
        [&](Share share, const Pack<T>& input) {
          Codec::send(channel_.outbox(share.peer) + share.mailbox_offset, Codec::encode_input(input));
        });
  }

  // A rank's own term never goes through a mailbox, and so is never quantized.
  SGLK_DEVICE Sums<T> sum(u32 chunk, u32 mailbox_offset) const {
    if constexpr (kExact) {
      const i64 offset = message_.readable_offset(chunk);
      return sum_in_rank_order<T>(topology_.ranks, [&](u32 rank) {
        const char* input = lds_.inputs[rank];
        const char* mailed = channel_.inbox(rank) + mailbox_offset + thread_index() * kPackBytes;
        return load_unaligned<Pack<T>>(input ? input + offset : mailed);
      });
    } else {
      const Pack<T> own = message_.read(chunk);
      Sums<T> sums{};
      in_batches<kInFlight>(
          args_.peers.value(),
          [&](u32 index) { return Codec::receive(channel_.inbox(peer_at(index)) + mailbox_offset); },
          [&](u32 /*index*/, const Wire& wire) { sums = sums + Codec::decode(wire); });
      sums = sums + widen(own);
      return sums;
    }
  }

  // This rank keeps what its peers will decode, and not the sums themselves, so that all agree bit for bit.
  SGLK_DEVICE void reduce(Tile tile) const {
    for (u32 row = 0; row < tile.rows; ++row) {
      const u32 chunk = chunk_at(tile.first_row + row, topology_.rank), offset = row * Codec::kChunkWireBytes;
      const Wire wire = Codec::encode_sums(sum(chunk, offset), message_);
#pragma unroll 1
      for (u32 i = 0; i < args_.peers.value(); ++i) Codec::send(channel_.outbox(peer_at(i)) + offset, wire);
      message_.write(chunk, Codec::decode_output(wire, message_));
    }
  }

  SGLK_DEVICE void gather(Tile tile) const {
    move_shares(
        tile, [&](Share share) { return Codec::receive(channel_.inbox(share.peer) + share.mailbox_offset); },
        [&](Share share, const Wire& wire) {
          message_.write(share.chunk, Codec::decode_output(wire, message_));
        });
  }

  SGLK_DEVICE void fill_with_nan(Tile tile) const {
#pragma unroll 1
    for (u32 chunk = chunk_at(tile.first_row, 0); chunk < chunk_at(tile.first_row + tile.rows, 0); ++chunk) {
      message_.fill_with_nan(chunk);
    }
  }

  const AllReduceArgs& args_;
  const Topology& topology_;
  const Message<T> message_;
  TwoStageLds& lds_;
  Channel channel_;
  bool direct_ = false;
};

template <class T, int kCodeBits>
SGLK_DEVICE void all_reduce_two_stage(const AllReduceArgs& args) {
  SGLK_SHARED TwoStageLds lds;
  if constexpr (kCodeBits == kUnquantized) {
    TwoStage<T, ExactCodec<T>>(args, lds).run();
  } else {
    TwoStage<T, QuantizedCodec<T, kCodeBits>>(args, lds).run();
  }
}

}  // namespace sglk
