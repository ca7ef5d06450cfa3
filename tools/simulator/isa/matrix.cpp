// MFMA and WMMA on 16-bit inputs: D = A B + C, for 16 x 16 results.
#include <atomic>
#include <cmath>

#include "tools/simulator/hooks.h"
#include "tools/simulator/isa/opcode_table.h"
#include "tools/simulator/isa/small_floats.h"
#include "tools/simulator/machine/wave.h"
#include "tools/simulator/support/vectorised.h"

namespace sglk::sim {
namespace {

constexpr int kSide = 16;

std::atomic<bool> is_flushing_modelled = false;

// Lane `16 g + c` holds elements of row c of A, and of column c of B and of D. A layout says which: element e
// of an input is at `depth(g, e)`, and of the result in `row(g, e)`.
template <int kK>
struct Mfma {
  static constexpr int kDepth = kK, kGroups = 4, kInputs = kK / 4, kResults = 4;
  static constexpr int depth(int g, int e) { return kInputs * g + e; }
  static constexpr int row(int g, int e) { return 4 * g + e; }
};

struct WmmaGfx11 {
  static constexpr int kDepth = 16, kGroups = 2, kInputs = 16, kResults = 8;
  static constexpr int depth(int /*g*/, int e) { return e; }
  static constexpr int row(int g, int e) { return 2 * e + g; }
};

struct WmmaGfx12 {
  static constexpr int kDepth = 16, kGroups = 2, kInputs = 8, kResults = 8;
  static constexpr int depth(int g, int e) { return e / 4 * 8 + 4 * g + e % 4; }
  static constexpr int row(int g, int e) { return 8 * g + e; }
};

template <int kRows>
using Matrix = std::array<std::array<f32, kSide>, kRows>;

// By depth, and then by A's row or B's column.
template <class Layout, bool kIsBf16>
Matrix<Layout::kDepth> read_input(const Wave& wave, const Operand& operand, bool flushes_subnormals) {
  const f32 least = flushes_subnormals ? (kIsBf16 ? 0x1p-126F : 0x1p-14F) : 0;
  Matrix<Layout::kDepth> input;
  for (int g = 0; g < Layout::kGroups; ++g) {
    for (int e = 0; e < Layout::kInputs; ++e) {
      const u32* words = wave.row(operand.index + e / 2) + ptrdiff_t{kSide} * g;
      for (int c = 0; c < kSide; ++c) {
        const u32 bits = words[c] >> e % 2 * 16;
        const f32 value = kIsBf16 ? decode_bf16(bits) : decode<kHalf>(bits);
        input[Layout::depth(g, e)][c] = std::abs(value) < least ? 0 : value;
      }
    }
  }
  return input;
}

void expect_equal_halves(const Wave& wave, const Operand& operand) {
  for (u32 i = 0; i < operand.registers; ++i) {
    const u32* words = wave.row(operand.index + i);
    if (std::memcmp(words, words + kSide, kSide * sizeof(u32)) != 0)
      fail(Status::kLaunchFailure, {"lanes 16 to 31 of a WMMA input do not repeat lanes 0 to 15"});
  }
}

template <class Layout, bool kIsBf16>
void multiply(Wave& wave, const Instruction& instruction) {
  // Hardware would use every lane, whatever the arithmetic before has left in the inactive ones.
  if (wave.exec() != wave.all_lanes)
    fail(Status::kLaunchFailure, {"a matrix instruction has inactive lanes"});
  if (std::is_same_v<Layout, WmmaGfx11>) {
    for (const int source : {0, 1}) expect_equal_halves(wave, instruction.sources[source]);
  }
  const bool flushes = instruction.immediate && is_flushing_modelled;
  const auto a = read_input<Layout, kIsBf16>(wave, instruction.sources[0], flushes);
  const auto b = read_input<Layout, kIsBf16>(wave, instruction.sources[1], flushes);
  const Operand& c = instruction.sources[2];

  Matrix<kSide> d;
  for (int g = 0; g < Layout::kGroups; ++g) {
    for (int e = 0; e < Layout::kResults; ++e) {
      const int row = Layout::row(g, e);
      std::array<f32, kSide> sums;
      sums.fill(f32_from(c.constant));
      if (c.kind == Operand::kVector)
        std::memcpy(sums.data(), wave.row(c.index + e) + ptrdiff_t{kSide} * g, sizeof sums);
      for (int k = 0; k < Layout::kDepth; ++k) {
#pragma GCC unroll 16
        for (int column = 0; column < kSide; ++column) sums[column] += a[k][row] * b[k][column];
      }
      d[row] = sums;
    }
  }
  for (int g = 0; g < Layout::kGroups; ++g) {
    for (int e = 0; e < Layout::kResults; ++e) {
      std::memcpy(wave.row(instruction.result.index + e) + ptrdiff_t{kSide} * g, d[Layout::row(g, e)].data(),
                  sizeof d[0]);
    }
  }
}

template <class Layout, bool kIsBf16>
void add(OpcodeTable& table, std::string_view names) {
  const bool flushes_subnormals =
      table.family() == Family::kCdna2 || (table.family() == Family::kRdna3 && kIsBf16);
  table.add(names, [=](Statement& statement) {
    Instruction& instruction = statement.emit(vectorised<multiply<Layout, kIsBf16>>());
    instruction.immediate = flushes_subnormals;
    instruction.result = statement.take_vector();
    instruction.sources[0] = statement.take_vector();
    instruction.sources[1] = statement.take_vector();
    instruction.sources[2] = statement.take_source(Type::kF32);
    if (instruction.sources[2].kind == Operand::kScalar) statement.reject({"scalar operand"});
  });
}

template <class Layout>
void add_wmma(OpcodeTable& table) {
  add<Layout, false>(table, "v_wmma_f32_16x16x16_f16");
  add<Layout, true>(table, "v_wmma_f32_16x16x16_bf16");
}

}  // namespace

void add_matrix_opcodes(OpcodeTable& table) {
  add<Mfma<16>, false>(table, "v_mfma_f32_16x16x16f16 v_mfma_f32_16x16x16_f16");
  add<Mfma<16>, true>(table, "v_mfma_f32_16x16x16bf16_1k v_mfma_f32_16x16x16_bf16");
  add<Mfma<32>, false>(table, "v_mfma_f32_16x16x32_f16");
  add<Mfma<32>, true>(table, "v_mfma_f32_16x16x32_bf16");
  table.family() == Family::kRdna3 ? add_wmma<WmmaGfx11>(table) : add_wmma<WmmaGfx12>(table);
}

}  // namespace sglk::sim

void sglkSimFlushSubnormals(int flushes) {
  sglk::sim::is_flushing_modelled = flushes;
}
