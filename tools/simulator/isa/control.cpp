// Branches, barriers, waits and clocks.
#include <atomic>
#include <chrono>

#include "tools/simulator/code/program.h"
#include "tools/simulator/isa/opcode_table.h"
#include "tools/simulator/machine/wave.h"

namespace sglk::sim {
namespace {

// Instructions complete at once and in order, so these have nothing to do.
constexpr std::string_view kWithoutEffect =
    "s_nop v_nop s_clause s_delay_alu s_setprio s_inst_prefetch s_set_inst_prefetch_distance s_wakeup "
    "s_waitcnt s_waitcnt_vscnt s_waitcnt_vmcnt s_waitcnt_lgkmcnt s_waitcnt_expcnt s_waitcnt_depctr "
    "s_wait_alu s_wait_idle s_wait_loadcnt s_wait_storecnt s_wait_dscnt s_wait_kmcnt s_wait_expcnt "
    "s_wait_samplecnt s_wait_bvhcnt s_wait_loadcnt_dscnt s_wait_storecnt_dscnt s_prefetch_data "
    "s_prefetch_inst s_icache_inv s_dcache_inv s_dcache_wb s_gl1_inv ds_nop";

// There are no caches, but these mark fences, which must order the host's accesses too.
constexpr std::string_view kCacheControls =
    "buffer_inv buffer_invl2 buffer_wbl2 buffer_wbinvl1 buffer_wbinvl1_vol buffer_gl0_inv buffer_gl1_inv "
    "global_inv global_wb global_wbinv";

template <class Condition>
void add_branch(OpcodeTable& table, std::string_view name, Condition) {
  table.add(name, [](Statement& statement) {
    Instruction& branch = statement.emit([](Wave& wave, const Instruction& instruction) {
      if (Condition{}(wave)) wave.next = &instruction + instruction.immediate;
    });
    branch.is_branch = true;
    branch.immediate = statement.next_address() + 4 * i64{static_cast<i16>(statement.first_word())};
    statement.ignore_rest();
  });
}

void add_plain(OpcodeTable& table, std::string_view names, Execute execute) {
  table.add(names, [execute](Statement& statement) {
    statement.ignore_rest();
    statement.emit(execute);
  });
}

void jump(Wave& wave, const Instruction& instruction) {
  if (instruction.sources[0]) wave.next = wave.shared->program->at(wave.read64(instruction.sources[0]));
  if (instruction.result) wave.set_pair(instruction.result.index, instruction.immediate);
}

void add_jump(OpcodeTable& table, std::string_view name, bool saves_address, bool has_target) {
  table.add(name, [=](Statement& statement) {
    Instruction& instruction = statement.emit(jump);
    instruction.immediate = statement.next_address();
    if (saves_address) instruction.result = statement.take_scalar_result();
    if (has_target) instruction.sources[0] = statement.take_source(Type::kU64);
  });
}

void signal_barrier(Wave& wave, const Instruction&) {
  wave.barrier_round = wave.shared->barrier.arrive();
}

void wait_at_barrier(Wave& wave, const Instruction&) {
  wave.end_turn(Wave::State::kAtBarrier);
}

void add_barriers(OpcodeTable& table) {
  add_plain(table, "s_barrier", [](Wave& wave, const Instruction& instruction) {
    signal_barrier(wave, instruction);
    wait_at_barrier(wave, instruction);
  });
  for (const auto& [name, half] :
       {std::pair{"s_barrier_signal", &signal_barrier}, std::pair{"s_barrier_wait", &wait_at_barrier}}) {
    table.add(name, [execute = half](Statement& statement) {
      constexpr i16 kWorkgroupBarrier = -1;
      if (static_cast<i16>(statement.take_source().constant) != kWorkgroupBarrier)
        statement.reject({"barrier"});
      statement.emit(execute);
    });
  }
}

u64 wall_clock() {
  using Ticks = std::chrono::duration<u64, std::ratio<1, i64{kWallClockKilohertz} * 1000>>;
  return std::chrono::duration_cast<Ticks>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void read_clock(Wave& wave, const Instruction& instruction) {
  const u64 now = wall_clock();
  std::memcpy(&wave.scalars[instruction.result.index], &now, sizeof(u32) * instruction.result.registers);
}

void trap(Wave&, const Instruction&) {
  fail(Status::kLaunchFailure, {"the kernel trapped"});
}

// RDNA 3 traps by finding its queue's doorbell and interrupting the host.
void expect_trap_message(Statement& statement, std::string_view message) {
  if (message != "sendmsg(MSG_RTN_GET_DOORBELL)" && message != "sendmsg(MSG_INTERRUPT)") {
    statement.reject({"message ", message});
  }
  statement.emit(trap);
}

void add_messages(OpcodeTable& table) {
  table.add("s_memrealtime s_memtime",
            [](Statement& statement) { statement.emit(read_clock).result = statement.take_scalar_result(); });
  table.add("s_sendmsg_rtn_b32 s_sendmsg_rtn_b64", [](Statement& statement) {
    const Operand result = statement.take_scalar_result();
    const std::string_view message = statement.take_text();
    if (message != "sendmsg(MSG_RTN_GET_REALTIME)") return expect_trap_message(statement, message);
    statement.emit(read_clock).result = result;
  });
  table.add("s_sendmsg", [](Statement& statement) {
    const std::string_view message = statement.take_text();
    if (message != "sendmsg(MSG_DEALLOC_VGPRS)") expect_trap_message(statement, message);
  });
  // Private memory is found without this register; the others would change what instructions mean.
  table.add("s_setreg_b32", [](Statement& statement) {
    if (!statement.take_text().starts_with("hwreg(HW_REG_FLAT_SCR_")) statement.reject({"hardware register"});
    statement.take_source();
  });
}

}  // namespace

void add_control_opcodes(OpcodeTable& table) {
  table.add(kWithoutEffect, [](Statement& statement) { statement.ignore_rest(); });
  add_plain(table, kCacheControls,
            [](Wave&, const Instruction&) { std::atomic_thread_fence(std::memory_order_seq_cst); });
  add_plain(table, "s_sleep s_sleep_var",
            [](Wave& wave, const Instruction&) { wave.end_turn(Wave::State::kSleeping); });
  add_plain(table, "s_endpgm", [](Wave& wave, const Instruction&) {
    wave.shared->barrier.leave();
    wave.end_turn(Wave::State::kEnded);
  });
  add_plain(table, "s_trap s_sethalt s_code_end", trap);

  add_branch(table, "s_branch", [](const Wave&) { return true; });
  add_branch(table, "s_cbranch_scc0", [](const Wave& wave) { return wave.scalars[kScc] == 0; });
  add_branch(table, "s_cbranch_scc1", [](const Wave& wave) { return wave.scalars[kScc] != 0; });
  add_branch(table, "s_cbranch_vccz", [](const Wave& wave) { return wave.mask(kVcc) == 0; });
  add_branch(table, "s_cbranch_vccnz", [](const Wave& wave) { return wave.mask(kVcc) != 0; });
  add_branch(table, "s_cbranch_execz", [](const Wave& wave) { return wave.exec() == 0; });
  add_branch(table, "s_cbranch_execnz", [](const Wave& wave) { return wave.exec() != 0; });
  add_jump(table, "s_getpc_b64", true, false);
  add_jump(table, "s_setpc_b64", false, true);
  add_jump(table, "s_swappc_b64", true, true);
  add_barriers(table);
  add_messages(table);
}

}  // namespace sglk::sim
