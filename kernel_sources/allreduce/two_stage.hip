// For large messages: each rank sums one chunk of every row, and sends the sums to its peers. A tile of rows
// goes through scatter, barrier, reduce, barrier and gather. Where the peers' inputs are registered, the
// reduction reads them directly, and there is nothing to scatter.
#include "kernel_sources/allreduce/channel.h"
#include "kernel_sources/allreduce/codec.h"

namespace sglk {

struct TwoStageLds {
  ChannelLds channel;
  RankAddresses inputs;
};

template <class T, class Codec>
class TwoStage {
 public:
  SGLK_DEVICE TwoStage(const AllReduceArgs& args, TwoStageLds& lds)
      : args_(args),
        fabric_(args.fabric),
        message_(args),
        inputs_(find_inputs(args, lds.inputs)),
        channel_(args.fabric, args.channels, lds.channel),
        direct_(kExact && uniform(inputs_.of[0]) != nullptr) {}

  SGLK_DEVICE void run() {
    // A peer that has arrived has finished the kernels that wrote its input.
    if (direct_ && !channel_.failed()) barrier();
    for_each_tile([&](Tile tile) {
      if (channel_.failed()) return;
      if (!direct_) {
        scatter(tile);
        if (!barrier()) return;
      }
      reduce(tile);
      if (barrier()) gather(tile);
    });
    if (channel_.failed()) for_each_tile([&](Tile tile) { spoil(tile); });
  }

 private:
  using Wire = typename Codec::Wire;
  static constexpr bool kExact = kIsSame<Codec, ExactCodec<T>>;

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
  static SGLK_DEVICE const RankAddresses& find_inputs(const AllReduceArgs& args, RankAddresses& inputs) {
    const u32 rank = thread_index();
    if (kExact && rank < kMostRanks) {
      char* address = args.inputs.of[rank];
      if (args.table_entry) address = load(&args.table_entry->of[rank]);
      inputs.of[rank] = address;
    }
    return inputs;
  }

  SGLK_DEVICE bool barrier() { return channel_.barrier(args_.signature + direct_); }

  SGLK_DEVICE u32 chunk_at(u32 row, u32 rank) const { return row * fabric_.ranks + rank; }

  template <class Visit>
  SGLK_DEVICE void for_each_tile(Visit visit) const {
    for (u32 row = channel_.index() * args_.tile_rows; row < args_.rows;
         row += args_.channels * args_.tile_rows) {
      visit(Tile{row, minimum(args_.tile_rows, args_.rows - row)});
    }
  }

  // Each rank starts with the peer after it, so that all links are busy at once.
  SGLK_DEVICE Share share_at(Tile tile, u32 index) const {
    const u32 row = index / args_.peers, after = fabric_.rank + 1 + index % args_.peers;
    const u32 peer = after < fabric_.ranks ? after : after - fabric_.ranks;
    return {peer, chunk_at(tile.first_row + row, peer), row * Codec::kChunkWireBytes};
  }

  template <class Fetch, class Put>
  SGLK_DEVICE void move_shares(Tile tile, Fetch fetch, Put put) const {
    constexpr int kInFlight = 4;
    const u32 count = tile.rows * args_.peers.value();
    for (u32 first = 0; first < count; first += kInFlight) {
      decltype(fetch(Share{})) fetched[kInFlight]{};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i < count) fetched[i] = fetch(share_at(tile, first + i));
      }
      issue_loads();
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i < count) put(share_at(tile, first + i), fetched[i]);
      }
    }
  }

  SGLK_DEVICE void scatter(Tile tile) const {
    move_shares(
        tile, [&](Share share) { return message_.read(share.chunk); },
        [&](Share share, const Pack<T>& input) {
          Codec::send(channel_.outbox(share.peer) + share.mailbox_offset, Codec::encode_input(input));
        });
  }

  // A rank's own term never goes through a mailbox, and so is never quantised.
  SGLK_DEVICE Sums<T> sum(u32 chunk, u32 mailbox_offset) const {
    const auto receive = [&](u32 rank) { return Codec::receive(channel_.inbox(rank) + mailbox_offset); };
    if constexpr (kExact) {
      const auto fetch = [&](u32 rank) {
        if (rank == fabric_.rank) return message_.read(chunk);
        return direct_ ? message_.read(inputs_.of[rank], chunk) : receive(rank);
      };
      return sum_in_rank_order<T>(fabric_.ranks, fetch,
                                  [](u32 /*rank*/, const Wire& wire) { return widen(wire); });
    } else {
      const Pack<T> own = message_.read(chunk);
      return sum_in_rank_order<T>(
          fabric_.ranks, [&](u32 rank) { return rank == fabric_.rank ? Wire{} : receive(rank); },
          [&](u32 rank, const Wire& wire) {
            return rank == fabric_.rank ? widen(own) : Codec::decode(wire);
          });
    }
  }

  // This rank keeps what its peers will decode, and not the sums themselves, so that all agree bit for bit.
  SGLK_DEVICE void reduce(Tile tile) const {
    for (u32 row = 0; row < tile.rows; ++row) {
      const u32 chunk = chunk_at(tile.first_row + row, fabric_.rank), offset = row * Codec::kChunkWireBytes;
      const Wire wire = Codec::encode_sums(sum(chunk, offset), message_);
#pragma unroll 1
      for (u32 peer = 0; peer < fabric_.ranks; ++peer) {
        if (peer != fabric_.rank) Codec::send(channel_.outbox(peer) + offset, wire);
      }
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

  SGLK_DEVICE void spoil(Tile tile) const {
#pragma unroll 1
    for (u32 chunk = chunk_at(tile.first_row, 0); chunk < chunk_at(tile.first_row + tile.rows, 0); ++chunk) {
      message_.spoil(chunk);
    }
  }

  const AllReduceArgs& args_;
  const Fabric& fabric_;
  const Message<T> message_;
  const RankAddresses& inputs_;
  Channel channel_;
  const bool direct_;
};

template <class T, int kCodeBits>
SGLK_DEVICE void all_reduce_two_stage(const AllReduceArgs& args) {
  SGLK_SHARED TwoStageLds lds;
  if constexpr (kCodeBits == kUnquantised) {
    TwoStage<T, ExactCodec<T>>(args, lds).run();
  } else {
    TwoStage<T, QuantisedCodec<T, kCodeBits>>(args, lds).run();
  }
}

}  // namespace sglk
